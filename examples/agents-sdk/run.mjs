// Gives an agent of OpenAI's Agents SDK a sandbox, through that SDK's stock client for Cloudflare.
//   node --env-file=.dev.vars examples/agents-sdk/run.mjs
import { Runner, Usage } from "@openai/agents";
import { SandboxAgent } from "@openai/agents/sandbox";
import { CloudflareSandboxClient } from "@openai/agents-extensions/sandbox/cloudflare";

const { SANDLOFT_URL: workerUrl = "http://localhost:8787", SANDLOFT_API_KEY: apiKey } = process.env;

/** A scripted stand-in, which runs one command and repeats what that printed. Put a model's name in its place. */
const model = {
  async getResponse({ input }) {
    const result = input.find?.(({ type }) => type === "function_call_result");
    const cmd = "echo 'print(6 * 7)' >answer.py && python3 answer.py";
    const call = { type: "function_call", callId: "1", name: "exec_command", arguments: JSON.stringify({ cmd }) };
    const content = [{ type: "output_text", text: result?.output.text }];
    const reply = { type: "message", role: "assistant", status: "completed", content };
    return { usage: new Usage(), output: [result ? reply : call] };
  },
};

const session = await new CloudflareSandboxClient({ workerUrl, apiKey }).create();
try {
  const agent = new SandboxAgent({ name: "coder", model });
  const task = "Write a program that multiplies 6 by 7, and run it.";
  const { finalOutput } = await new Runner({ tracingDisabled: true }).run(agent, task, { sandbox: { session } });
  console.log(finalOutput);
} finally {
  await session.delete();
}
