const throwIfDenied = (reason) => {
  if (reason) throw new Error(reason)
}

// OpenCode 1 and Kilo Code
export const Backstory = async ({ directory }) => {
  const client = createClient(directory)
  return {
    "experimental.chat.system.transform": async ({ sessionID }, output) => {
      if (sessionID) output.system.push(...(await client.getSystemTexts(sessionID)))
    },
    "chat.message": async ({ sessionID }, { parts }) => {
      const texts = parts.filter((part) => part.type === "text" && !part.synthetic).map((part) => part.text)
      await client.onPrompt(sessionID, texts.join("\n"))
    },
    "experimental.session.compacting": async ({ sessionID }) => {
      await client.onBeforeCompact(sessionID)
    },
    "tool.execute.before": ({ tool, sessionID, callID }, { args }) =>
      client.onBeforeTool(sessionID, callID, tool, args).then(throwIfDenied),
    "tool.execute.after": async ({ callID }, output) => {
      const note = client.takeEditNote(callID)
      if (note) output.output = `${output.output ?? ""}\n\n${note}`
    },
    event: async ({ event }) => {
      if (event.type === "session.compacted") client.onCompacted(event.properties.sessionID)
      if (event.type === "session.idle") await client.onIdle(event.properties.sessionID)
    },
  }
}

// OpenCode 2
const setup = async ({ location, session, tool }) => {
  const client = createClient(location.directory)
  const compacting = new Set()
  await session.hook("context", async ({ sessionID, system }) => {
    if (compacting.delete(sessionID)) client.onCompacted(sessionID)
    for (const text of await client.getSystemTexts(sessionID)) system.push({ type: "text", text })
  })
  await session.hook("prompt", ({ sessionID, prompt }) => client.onPrompt(sessionID, prompt.text))
  await session.hook("compaction", async ({ sessionID }) => {
    compacting.add(sessionID)
    await client.onBeforeCompact(sessionID)
  })
  await session.hook("experimental.idle", async ({ sessionID }) => {
    await client.onIdle(sessionID)
  })
  await tool.hook("execute.before", (call) =>
    client.onBeforeTool(call.sessionID, call.id, call.tool, call.input).then(throwIfDenied),
  )
  await tool.hook("execute.after", (call) => {
    const text = client.takeEditNote(call.id)
    if (!text || call.status !== "completed") return
    const { content = [] } = call.result
    call.result = {
      ...call.result,
      content: typeof content === "string" ? `${content}\n\n${text}` : [...content, { type: "text", text }],
    }
  })
}

export default { id: "backstory", server: Backstory, setup }
