let client, session

export default {
  name: "backstory",
  manifest: { capabilities: ["rules", "hooks"] },
  setup(api, context) {
    client = createClient(context.workspaceInfo?.rootPath ?? process.cwd())
    session = context.session?.sessionId ?? ""
    api.registerRule({ id: "backstory", content: async () => (await client.getBrief(session)) ?? "" })
  },
  hooks: {
    // The text is added to the request only, so it is not stored in the session.
    async beforeModel({ request: { messages } }) {
      const getText = ({ content }) => content.map((part) => part.text ?? "").join("")
      const isTyped = (message) => getText(message).startsWith("<user_input")
      const index = messages.findLastIndex((message) => message.role === "user" && isTyped(message))
      if (index < 0) return
      const prompt = getText(messages[index]).replace(/<\/?user_input[^>]*>/g, "")
      if (index === messages.length - 1) await client.onPrompt(session, prompt)
      const text = client.getPromptContext(session)
      if (!text) return
      const content = [...messages[index].content, { type: "text", text }]
      return { messages: messages.with(index, { ...messages[index], content }) }
    },
    async beforeTool({ toolCall: { toolCallId, toolName }, input }) {
      const reason = await client.onBeforeTool(session, toolCallId, toolName, input)
      return reason ? { skip: true, reason } : { appendContext: client.takeEditNote(toolCallId) }
    },
    afterRun: async () => void (await client.onIdle(session)),
  },
}
