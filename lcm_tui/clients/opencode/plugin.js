// A throw would end OpenCode's run, so every hook swallows its own.
const safely = (hook) => (...given) => hook(...given).catch(() => {});
const SERVER = { type: "local", command: [...PROGRAM, "mcp"] };
const STEERED = "<lcm_instructions>"; // By another copy, if it is installed both for the user and in the project.

// OpenCode 1 writes the summary, and lets us steer it before and rewrite it afterwards.
async function server({ client }) {
  const underWay = new Map();

  // The model can be asked only in a session. The agent `compaction` has no tools.
  async function complete(parentID, model, text) {
    const path = { id: (await client.session.create({ body: { parentID, title: "lcm-tui" } })).data.id };
    try {
      const body = { agent: "compaction", model, parts: [{ type: "text", text }] };
      return textOf((await client.session.prompt({ path, body })).data.parts);
    } finally {
      await client.session.delete({ path });
    }
  }

  return {
    config: safely(async (config) => (config.mcp = { "lcm-tui": SERVER, ...config.mcp })),
    "experimental.session.compacting": safely(async ({ sessionID }, out) => {
      underWay.delete(sessionID);
      if (out.context.some((text) => text.includes(STEERED))) return;
      if ((await client.session.get({ path: { id: sessionID } })).data.parentID) return;
      const { data: messages } = await client.session.messages({ path: { id: sessionID }, query: { limit: 200 } });
      const plan = await prepare("opencode", sessionID);
      if (!plan) return;
      underWay.set(sessionID, { plan, messages });
      out.context.push(plan.instructions);
    }),
    // It is called next, with the messages that are summarized. Those after them stay.
    "experimental.chat.messages.transform": safely(async (_, { messages }) => {
      const { sessionID, id } = messages.at(-1).info;
      const job = underWay.get(sessionID);
      if (job?.kept) underWay.delete(sessionID); // The agent has gone on, so that compaction is over.
      if (!job || job.kept) return;
      const staying = job.messages.filter(({ info }) => info.role === "user" && info.id > id);
      job.kept = staying.map(({ parts }) => textOf(parts));
    }),
    "experimental.text.complete": safely(async ({ sessionID, messageID }, out) => {
      const job = underWay.get(sessionID);
      if (!job || job.written === messageID || !out.text.trim()) return;
      job.written = messageID;
      const { model } = job.messages.findLast(({ info }) => info.role === "user").info;
      out.text = await finish("opencode", job.plan, out.text, job.kept ?? [], (text) => complete(sessionID, model, text));
    }),
  };
}

// OpenCode 2 takes a whole summary from us, or else writes its own.
async function setup(ctx) {
  await ctx.session?.hook("compaction", safely(async (event) => {
    const { sessionID, model } = event;
    if (event.result || (await ctx.session.get({ sessionID })).parentID) return;
    const plan = await prepare("opencode", sessionID);
    if (!plan) return;
    const { text } = await ctx.session.generate({ sessionID, prompt: `${plan.request}\n\n${plan.instructions}` });
    if (!text.trim()) return;
    const complete = async (prompt) => (await ctx.generate.text({ prompt, model })).text;
    // The user's last message always stays, unless the conversation opens with it.
    const kept = event.messages.slice(1).filter(({ role }) => role === "user").slice(-1).map(({ content }) => textOf(content));
    event.result = { summary: await finish("opencode", plan, text, kept, complete) };
  }));
  await ctx.mcp?.transform((servers) => {
    if (!servers.get("lcm-tui")) servers.set("lcm-tui", SERVER);
  });
}

export default { id: "lcm-tui", server, setup };
