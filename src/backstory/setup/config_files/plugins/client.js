// Written by Backstory, which replaces this file on `install` and `init` and removes it on `uninstall`.
import { spawn } from "node:child_process"

const PROGRAM = ["backstory"]
const TIMEOUT_MS = 10_000
const EDIT_TOOLS = new Set(["edit", "write", "multiedit", "apply_patch", "patch", "editor"])

// Never rejects: the host must keep working if the program is uninstalled.
const runHook = (event, input) =>
  new Promise((resolve, reject) => {
    const child = spawn(PROGRAM[0], [...PROGRAM.slice(1), "hook", HOST, event], {
      cwd: input.cwd,
      env: { ...process.env, PYTHONPATH: "" },
      stdio: ["pipe", "pipe", "ignore"],
      windowsHide: true,
    })
    const timer = setTimeout(() => reject(child.kill()), TIMEOUT_MS).unref()
    let output = ""
    child.on("error", reject).on("close", () => (clearTimeout(timer), resolve(output)))
    child.stdout.setEncoding("utf8").on("data", (text) => (output += text))
    child.stdin.on("error", () => {}).end(JSON.stringify(input))
  })
    .then((output) => JSON.parse(output).hookSpecificOutput ?? {})
    .catch(() => ({}))

// The hook calls and their state, for the host's adapter below.
const createClient = (directory) => {
  const briefs = new Map() // by session; the system prompt is rebuilt for every request
  const promptContexts = new Map() // by session; kept until a later prompt recalls something else
  const editNotes = new Map() // by tool call; only a tool's result can carry text to the model
  const send = (event, hook_event_name, session_id, fields) =>
    runHook(event, { session_id, hook_event_name, cwd: directory, transcript_path: "", ...fields })
  const requestBrief = (session, source) => briefs.set(session, send("start", "SessionStart", session, { source }))
  const getBrief = async (session) => {
    if (!briefs.has(session)) requestBrief(session, "startup")
    return (await briefs.get(session)).additionalContext
  }

  return {
    getBrief,
    getPromptContext: (session) => promptContexts.get(session),
    getSystemTexts: async (session) => [await getBrief(session), promptContexts.get(session)].filter(Boolean),
    onPrompt: async (session, prompt) => {
      await getBrief(session)
      const { additionalContext } = await send("prompt", "UserPromptSubmit", session, { prompt })
      if (additionalContext) promptContexts.set(session, additionalContext)
    },
    // Resolves to the reason for denying the edit, if there is one.
    onBeforeTool: async (session, callID, tool, input) => {
      if (!EDIT_TOOLS.has(tool)) return
      const reply = await send("before-edit", "PreToolUse", session, { tool_name: "Edit", tool_input: input })
      if (reply.additionalContext) editNotes.set(callID, reply.additionalContext)
      return reply.permissionDecisionReason
    },
    takeEditNote: (callID) => {
      const note = editNotes.get(callID)
      editNotes.delete(callID)
      return note
    },
    onBeforeCompact: (session) => send("before-compact", "PreCompact", session),
    onCompacted: (session) => requestBrief(session, "compact"),
    onIdle: (session) => send("stop", "Stop", session),
  }
}
