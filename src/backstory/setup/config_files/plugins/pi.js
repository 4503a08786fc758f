export default (pi) => {
  let client
  const on = (name, handle) =>
    pi.on(name, (event, { cwd, sessionManager }) => {
      client ??= createClient(cwd)
      return handle(event, sessionManager.getSessionId())
    })

  on("before_agent_start", async ({ prompt, systemPrompt }, session) => {
    await client.onPrompt(session, prompt)
    return { systemPrompt: [systemPrompt, ...(await client.getSystemTexts(session))].join("\n\n") }
  })
  on("tool_call", async ({ toolCallId, toolName, input }, session) => {
    const reason = await client.onBeforeTool(session, toolCallId, toolName, input)
    if (reason) return { block: true, reason }
  })
  on("tool_result", ({ toolCallId, content }) => {
    const text = client.takeEditNote(toolCallId)
    if (text) return { content: [...content, { type: "text", text }] }
  })
  on("session_before_compact", async (_, session) => void (await client.onBeforeCompact(session)))
  on("session_compact", (_, session) => void client.onCompacted(session))
  on("agent_end", async (_, session) => void (await client.onIdle(session)))
}
