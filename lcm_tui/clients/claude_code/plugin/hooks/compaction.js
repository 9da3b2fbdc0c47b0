// Claude Code writes the summary. We steer it before, and add to it as it is stored. A hook that throws is skipped.
const PROGRAM = ["lcm-tui"];
const PATIENCE_MS = 10_000;
const STEERED = "<lcm_instructions>"; // By another copy, if it is installed twice.
// Claude Code's own words stay around the summary, since it knows an earlier one by its opening.
const OPENING = /^This session is being continued from(?:.{0,2000}?Summary:\n|.*?\n\n)/s;
const ENDING = /\n\n(?:If you need specific details from before compaction|Continue the conversation from where it left)(?!.*<\/lcm_).*/s;

// What lcm-tui answers, or undefined after any fault. It keeps the reason, for `lcm-tui status`.
async function ask($, event) {
  try {
    const options = { stdin: JSON.stringify(event), timeoutMs: PATIENCE_MS };
    return JSON.parse((await $.process.run([...PROGRAM, "hook", "claude-code"], options)).stdout);
  } catch {}
}

function split(text) {
  const opening = OPENING.exec(text)?.[0] ?? "";
  const rest = text.slice(opening.length);
  const ending = ENDING.exec(rest)?.[0] ?? "";
  return { opening, summary: rest.slice(0, rest.length - ending.length), ending };
}

async function finish($, plan, messages) {
  const [{ text }, ...staying] = messages;
  const { summary } = split(text);
  const kept = staying.filter((message) => message.role === "user").map((message) => message.text);
  const request = { model: await $.session.model(), prompt: plan.condense, maxTokens: 16_000, timeoutMs: 180_000 };
  const condensed = plan.condense ? ((await $.model.complete(request).catch(() => ({}))).text ?? "") : "";
  return { summary, text: (await ask($, { step: "finish", plan, summary, kept, condensed }))?.text };
}

export function register(on) {
  let plan, finished, ahead;

  on("session.compact", async ($, e, next) => {
    if (e.agentId || e.instructions?.includes(STEERED)) return next(e);
    const { transcriptPath: session } = await $.session.info();
    await $.env.set("LCM_PLUGIN_LOG", session); // So that the note's hook stays silent.
    const [{ uuid: last }] = await $.session.messages({ last: 1 });
    const is_ahead = e.trigger === "precompute";
    const fresh = await ask($, { step: "prepare", session, last, is_ahead });
    // A summary that was steered ahead of time may be used now, and needs all that was promised then.
    const earlier = ahead?.session === session ? ahead.plan : undefined;
    const chosen = earlier?.keeps_earlier && !fresh?.keeps_earlier ? earlier : (fresh ?? earlier);
    if (is_ahead) ahead = { session, plan: chosen };
    else [plan, finished] = [chosen, undefined];
    if (!chosen) {
      $.ui.toast("lcm-tui took no part in this compaction; `lcm-tui status` says why.");
      return next(e);
    }
    const result = await next({ ...e, instructions: [chosen.instructions, e.instructions].filter(Boolean).join("\n\n") });
    if (!is_ahead && result.messages) finished = await finish($, chosen, result.messages).catch(() => undefined);
    return result;
  });

  on("session.append", { door: "compaction" }, ($, e, next) => {
    const [first, ...others] = e.message.content;
    if (!plan || e.agentId || e.message.role !== "user" || first?.type !== "text") return next(e);
    const { opening, summary, ending } = split(first.text);
    const text = (finished?.summary === summary && finished.text) || plan.before + summary + plan.after;
    plan = finished = ahead = undefined;
    return next({ ...e, message: { ...e.message, content: [{ ...first, text: opening + text + ending }, ...others] } });
  });
}
