import { execFile } from "node:child_process";

const PROGRAM = ["lcm-tui"];
const PATIENCE_MS = 10_000;

// What lcm-tui answers, or undefined after any fault. It keeps the reason, for `lcm-tui status`.
function ask(client, event) {
  return new Promise((resolve, reject) => {
    const options = { timeout: PATIENCE_MS, killSignal: "SIGKILL", maxBuffer: 2 ** 26 };
    const args = [...PROGRAM.slice(1), "hook", client];
    const child = execFile(PROGRAM[0], args, options, (error, output) => (error ? reject(error) : resolve(output)));
    child.stdin.on("error", reject).end(JSON.stringify(event));
  })
    .then(JSON.parse)
    .catch(() => undefined);
}

// All that will be added to the summary, and what to tell its writer. Without it, leave the compaction alone.
const prepare = (client, session) => ask(client, { step: "prepare", session });

// The text for the agent. `kept` are the user's messages that stay in the prompt; `complete` asks the model.
async function finish(client, plan, summary, kept, complete) {
  const condensed = plan.condense ? await complete(plan.condense).catch(() => "") : "";
  const finished = await ask(client, { step: "finish", plan, summary, kept, condensed });
  return finished?.text ?? plan.before + summary + plan.after;
}

function textOf(content) {
  return typeof content === "string" ? content : content.map((part) => (part.type === "text" ? part.text : "")).join("");
}
