// pi's own summarizer writes the summary. If this throws or returns nothing, pi compacts by itself.
import { compact } from "@earendil-works/pi-coding-agent";

const HANDLED = Symbol.for("lcm-tui"); // It may be installed both for the user and in the project.

export default function (pi) {
  pi.on("session_before_compact", async ({ preparation, branchEntries, customInstructions, signal }, ctx) => {
    if (preparation[HANDLED]) return;
    preparation[HANDLED] = true;
    const plan = await prepare("pi", ctx.sessionManager.getSessionFile());
    if (!plan) return ctx.ui.notify("lcm-tui took no part in this compaction; `lcm-tui status` says why.", "warning");

    const stretch = {
      ...preparation,
      messagesToSummarize: [...preparation.messagesToSummarize, ...preparation.turnPrefixMessages],
      isSplitTurn: false,
      previousSummary: plan.keeps_earlier ? undefined : preparation.previousSummary,
    };
    const instructions = [plan.instructions, customInstructions].filter(Boolean).join("\n\n");
    const stream = (...request) => ctx.modelRegistry.streamSimple(...request);
    const thinking = pi.getThinkingLevel();
    const written = await compact(stretch, ctx.model, undefined, undefined, instructions, signal, thinking, stream);
    if (!written.summary.trim()) return;

    const staying = branchEntries.slice(branchEntries.findIndex((entry) => entry.id === written.firstKeptEntryId));
    const kept = staying.filter((entry) => entry.message?.role === "user").map((entry) => textOf(entry.message.content));
    const summary = await finish("pi", plan, written.summary, kept, async (content) => {
      const messages = [{ role: "user", content, timestamp: Date.now() }];
      return textOf((await stream(ctx.model, { messages }, { signal }).result()).content);
    });
    // Without pi's `details`, its lists of files do not go on into the next summary.
    return { compaction: { ...written, summary, details: undefined } };
  });
  try {
    pi.registerMcpServer("lcm-tui", { command: PROGRAM[0], args: [...PROGRAM.slice(1), "mcp"], exposure: "direct" });
  } catch {} // Another copy has the name.
}
