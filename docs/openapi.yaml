openapi: 3.1.0
info:
  title: Everturn
  version: 0.1.0
  license: { name: MIT, identifier: MIT }
  description: >-
    Durable AI agents over HTTP. Times are milliseconds since 1970. These schemas list exactly today's
    fields; a client should ignore fields and event types that it does not know. For a `text/event-stream`,
    the schema is that of each event's `data`.
servers: [{ url: "http://127.0.0.1:8787", description: npm start }]
security: [{ token: [] }]

paths:
  /v1/conversations:
    get:
      operationId: listConversations
      summary: What the token reaches, by recent activity
      parameters:
        - $ref: "#/components/parameters/limit"
        - { name: cursor, in: query, description: A page's `next`, schema: { type: string } }
        - { name: user, in: query, description: Only this user's own, schema: { type: string } }
      responses:
        "200": { description: A page, content: { application/json: { schema: { $ref: "#/components/schemas/Listing" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: getConversation
      summary: The view
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
    put:
      operationId: configureConversation
      summary: Creates it, or changes the settings given
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/Settings" } } } }
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
    delete:
      operationId: deleteConversation
      summary: Ends its work and erases it
      responses: { "204": { description: Deleted }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/messages:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: submit
      summary: Sends a message, creating the conversation if need be
      parameters: [{ $ref: "#/components/parameters/wait" }]
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Message" } } }
      responses:
        "200": { $ref: "#/components/responses/Submission", description: "With `wait`: it has settled" }
        "202": { $ref: "#/components/responses/Submission", description: "Stored. With `wait`: it needs an approval, or the wait was cut short" }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/submissions/{submission}:
    parameters:
      - $ref: "#/components/parameters/id"
      - { name: submission, in: path, required: true, schema: { type: string } }
    get:
      operationId: getSubmission
      summary: What has become of a message
      parameters: [{ $ref: "#/components/parameters/wait" }]
      responses:
        "200": { $ref: "#/components/responses/Submission" }
        "202": { $ref: "#/components/responses/Submission", description: "With `wait`: it needs an approval" }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/entries:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: listEntries
      summary: The history, a fork's inherited entries included
      parameters:
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/before"
        - $ref: "#/components/parameters/limit"
      responses: { "200": { $ref: "#/components/responses/Page" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/events:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: watch
      summary: A snapshot and then each change, over a WebSocket or as server-sent events
      description: >-
        A browser's WebSocket offers the subprotocols `everturn` and `bearer.` followed by the token in
        unpadded base64url.
      parameters:
        - $ref: "#/components/parameters/after"
        - { name: Last-Event-ID, in: header, description: Overrides `after`, schema: { type: integer } }
      responses:
        "101": { description: "A WebSocket. The client sends `ClientFrame`s and gets `ServerFrame`s; `ping` gets `pong`." }
        "200": { description: Events, content: { text/event-stream: { schema: { $ref: "#/components/schemas/Event" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/abort:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: abort
      summary: Stops the run, and withdraws what is queued
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/pause:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: pause
      summary: Holds work back, and queues input
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/resume:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: resume
      summary: Ends a pause
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/reset:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: reset
      summary: Starts the model's context afresh
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/Reset" } } } }
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/rewind:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: rewind
      summary: Hides later entries from the model
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Rewind" } } }
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/compact:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: compact
      summary: Starts a compaction
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/Compact" } } } }
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/fork:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: fork
      summary: Branches off a new conversation, and returns its view
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Fork" } } }
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/approvals/{approval}:
    parameters:
      - $ref: "#/components/parameters/id"
      - { name: approval, in: path, required: true, schema: { type: string } }
    post:
      operationId: decide
      summary: Answers an approval
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Decide" } } }
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/tasks:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: listTasks
      summary: The live tasks, oldest first
      responses:
        "200": { description: Tasks, content: { application/json: { schema: { $ref: "#/components/schemas/Tasks" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/tasks/{task}/abort:
    parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/task" }]
    post:
      operationId: abortTask
      summary: Aborts a task and all that it owns
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/tasks/{task}/signals/{name}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/task"
      - $ref: "#/components/parameters/name"
    post:
      operationId: signal
      summary: Sends a task a signal that an extension declares
      description: "A client tool's call is answered with `client_result`, whose value is `{output}` or `{error}`."
      parameters: [{ name: Idempotency-Key, in: header, schema: { type: string } }]
      requestBody: { description: The value, content: { application/json: { schema: {} } } }
      responses:
        "200": { $ref: "#/components/responses/View" }
        "204": { description: "Delivered, for a token that may not read" }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/children/{child}:
    parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/child" }]
    get:
      operationId: getChild
      summary: A sub-agent's view
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/children/{child}/entries:
    parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/child" }]
    get:
      operationId: listChildEntries
      summary: A sub-agent's history
      parameters:
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/before"
        - $ref: "#/components/parameters/limit"
      responses: { "200": { $ref: "#/components/responses/Page" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/schedules/{name}:
    parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/name" }]
    put:
      operationId: setSchedule
      summary: Has a prompt sent later
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Schedule" } } }
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
    delete:
      operationId: cancelSchedule
      summary: Cancels a schedule
      responses: { "200": { $ref: "#/components/responses/View" }, default: { $ref: "#/components/responses/Error" } }
  /v1/conversations/{id}/files:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: listFiles
      summary: The files under a directory, at any depth
      parameters: [{ name: directory, in: query, schema: { type: string } }]
      responses:
        "200": { description: Files, content: { application/json: { schema: { $ref: "#/components/schemas/Files" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/files/{path}:
    parameters:
      - $ref: "#/components/parameters/id"
      - { name: path, in: path, required: true, description: Its slashes may be escaped or not, schema: { type: string } }
    get:
      operationId: downloadFile
      summary: A file's content
      responses:
        "200": { description: The bytes, content: { application/octet-stream: { schema: {} } } }
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: uploadFile
      summary: Writes a file, creating the conversation if need be
      requestBody: { content: { application/octet-stream: { schema: {} } } }
      responses:
        "200": { description: The file, content: { application/json: { schema: { $ref: "#/components/schemas/File" } } } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: removeFile
      summary: Removes a file
      responses: { "204": { description: Removed }, default: { $ref: "#/components/responses/Error" } }

  /v1/conversations/{id}/export:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: exportConversation
      summary: The whole conversation, streamed. For the owner
      responses:
        "200": { description: "The file, whose last line has the type `end`", content: { application/jsonl: { schema: { type: string } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/import:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: importConversation
      summary: Makes a paused conversation from an export, whole or in pieces. For the owner
      parameters:
        - { name: more, in: query, description: Another piece follows, schema: { type: boolean } }
        - { name: cursor, in: query, description: The `next` of the piece before, schema: { type: string } }
      requestBody: { content: { application/jsonl: { schema: { type: string } } } }
      responses:
        "200": { description: It exists now, content: { application/json: { schema: { $ref: "#/components/schemas/Import" } } } }
        "202": { description: The piece is stored, content: { application/json: { schema: { $ref: "#/components/schemas/Import" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/doctor:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: checkConversation
      summary: Checks the next part of its stored data. For the owner
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/CheckRequest" } } } }
      responses:
        "200": { description: What was found, content: { application/json: { schema: { $ref: "#/components/schemas/Checkup" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/doctor:
    get:
      operationId: checkConfiguration
      summary: Checks the configuration. For the owner
      responses:
        "200": { description: What was found, content: { application/json: { schema: { $ref: "#/components/schemas/ConfigurationCheck" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/gc:
    post:
      operationId: deleteIdle
      summary: Deletes the idle ones among the next 100 old conversations. For the owner
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/GcRequest" } } }
      responses:
        "200": { description: What was deleted and kept, content: { application/json: { schema: { $ref: "#/components/schemas/Sweep" } } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/me:
    get:
      operationId: describeToken
      summary: What the token is
      responses:
        "200": { description: The token, content: { application/json: { schema: { $ref: "#/components/schemas/Me" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/tokens:
    post:
      operationId: mintToken
      summary: Mints an end user's token. For the owner
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/TokenRequest" } } }
      responses:
        "200": { description: The token, content: { application/json: { schema: { $ref: "#/components/schemas/Token" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/users/{user}:
    parameters: [{ name: user, in: path, required: true, schema: { type: string } }]
    get:
      operationId: getUser
      summary: A user's usage. For the owner
      responses:
        "200": { description: Usage, content: { application/json: { schema: { $ref: "#/components/schemas/User" } } } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: deleteUser
      summary: Deletes a user's data. For the owner
      responses:
        2XX:
          description: 200 when it is `done`, and 202 when the request must be repeated
          content: { application/json: { schema: { $ref: "#/components/schemas/UserDeletion" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}:
    parameters: [{ $ref: "#/components/parameters/project" }]
    get:
      operationId: getProject
      summary: A project's memory, and its spend today. For the owner
      responses:
        "200": { description: The project, content: { application/json: { schema: { $ref: "#/components/schemas/Project" } } } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: clearProject
      summary: Removes all of its notes and summaries. For the owner
      responses: { "204": { description: They are gone }, default: { $ref: "#/components/responses/Error" } }
  /v1/projects/{project}/notes/{note}:
    parameters: [{ $ref: "#/components/parameters/project" }, { name: note, in: path, required: true, schema: { type: string } }]
    delete:
      operationId: deleteNote
      summary: Removes a note. For the owner
      responses: { "204": { description: It is gone }, default: { $ref: "#/components/responses/Error" } }
  /v1/projects/{project}/summaries/{id}:
    parameters: [{ $ref: "#/components/parameters/project" }, { $ref: "#/components/parameters/id" }]
    delete:
      operationId: deleteSummary
      summary: Removes a conversation's summary. For the owner
      responses: { "204": { description: It is gone }, default: { $ref: "#/components/responses/Error" } }

  /v1/chat:
    post:
      operationId: chat
      summary: The AI SDK's `useChat` request
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/ChatRequest" } } }
      responses: { "200": { $ref: "#/components/responses/Chunks" }, default: { $ref: "#/components/responses/Error" } }
  /v1/chat/{id}/stream:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: resumeChat
      summary: The answer in flight, from its start
      responses:
        "200": { $ref: "#/components/responses/Chunks" }
        "204": { description: There is none }
        default: { $ref: "#/components/responses/Error" }
  /v1/chat/{id}/messages:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: listChatMessages
      summary: The newest messages, without those that were edited away
      parameters: [{ $ref: "#/components/parameters/before" }, { $ref: "#/components/parameters/limit" }]
      responses:
        "200": { description: A page, content: { application/json: { schema: { $ref: "#/components/schemas/ChatPage" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/chat/{id}/stop:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      operationId: stopChat
      summary: Stops the run, which ends its streams
      responses: { "204": { description: Stopped }, default: { $ref: "#/components/responses/Error" } }

  /mcp:
    post:
      operationId: mcp
      summary: The Model Context Protocol, whose specification gives its headers and methods
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/JsonRpc"
                - { type: array, items: { $ref: "#/components/schemas/JsonRpc" } }
      responses:
        "200":
          description: The reply
          content:
            application/json: { schema: { $ref: "#/components/schemas/JsonRpc" } }
            text/event-stream: { schema: { $ref: "#/components/schemas/JsonRpc" } }
        "202": { description: It was a notification }
        default:
          description: The protocol's error, or this API's if the request did not get that far
          content:
            application/json:
              schema: { oneOf: [{ $ref: "#/components/schemas/JsonRpc" }, { $ref: "#/components/schemas/ErrorBody" }] }
  /v1/conversations/{id}/attach:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: attach
      summary: The connection on which `everturn attach` serves a conversation. For the owner
      parameters:
        - { name: process, in: query, required: true, description: Names one run of the command, schema: { type: string } }
      responses:
        "101": { description: A WebSocket. Its messages are in the crate `everturn-attach` }
        default: { $ref: "#/components/responses/Error" }
  /v1/attach:
    get:
      operationId: registerMachine
      summary: The connection on which `everturn attach` hears of MCP sessions and reports on its servers. For the owner
      responses:
        "101": { description: A WebSocket. Its messages are in the crate `everturn-attach` }
        default: { $ref: "#/components/responses/Error" }

  /v1/mcp:
    get:
      operationId: listMcpServers
      summary: The state of each configured MCP server, and of attached machines' servers. For the owner
      responses:
        "200": { description: Servers, content: { application/json: { schema: { $ref: "#/components/schemas/McpServers" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/mcp/{name}/refresh:
    parameters: [{ $ref: "#/components/parameters/name" }]
    post:
      operationId: refreshMcpServer
      summary: Fetches a server's catalogue now. For the owner
      responses:
        "200": { description: The server, content: { application/json: { schema: { $ref: "#/components/schemas/McpServer" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/mcp:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      operationId: getMcpChoices
      summary: What the conversation uses of each server. For the owner
      responses:
        "200": { description: Choices, content: { application/json: { schema: { $ref: "#/components/schemas/McpChoices" } } } }
        default: { $ref: "#/components/responses/Error" }
  /v1/conversations/{id}/mcp/{name}:
    parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/name" }]
    put:
      operationId: chooseMcpServer
      summary: Replaces the choice for one server, creating the conversation if need be. For the owner
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/McpChoice" } } } }
      responses:
        "200": { description: Choices, content: { application/json: { schema: { $ref: "#/components/schemas/McpChoices" } } } }
        default: { $ref: "#/components/responses/Error" }

  /slack/events:
    post:
      operationId: slackEvent
      summary: Slack's Events API
      security: [{ slack: [] }]
      parameters: [{ $ref: "#/components/parameters/slackTimestamp" }]
      requestBody: { required: true, content: { application/json: { schema: { type: object } } } }
      responses:
        "200":
          description: Stored or ignored. Only a `url_verification` gets a body
          content: { application/json: { schema: { $ref: "#/components/schemas/SlackChallenge" } } }
        default: { $ref: "#/components/responses/Error" }
  /slack/interactions:
    post:
      operationId: slackInteraction
      summary: A press of an approval's button
      security: [{ slack: [] }]
      parameters: [{ $ref: "#/components/parameters/slackTimestamp" }]
      requestBody:
        required: true
        content: { application/x-www-form-urlencoded: { schema: { $ref: "#/components/schemas/SlackForm" } } }
      responses: { "200": { description: Stored or ignored }, default: { $ref: "#/components/responses/Error" } }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: "The owner's token, or an end user's" }
    slack: { type: apiKey, in: header, name: X-Slack-Signature, description: Slack's signature of the request }

  parameters:
    id: { name: id, in: path, required: true, description: The caller chooses it, schema: { type: string, maxLength: 256, examples: [hello] } }
    project: { name: project, in: path, required: true, schema: { type: string } }
    task: { name: task, in: path, required: true, schema: { type: string } }
    name: { name: name, in: path, required: true, schema: { type: string } }
    child: { name: child, in: path, required: true, schema: { type: integer } }
    after: { name: after, in: query, description: Only what follows this entry, schema: { type: integer } }
    before: { name: before, in: query, description: Only what precedes this entry, schema: { type: integer } }
    limit: { name: limit, in: query, schema: { type: integer, minimum: 1 } }
    wait: { name: wait, in: query, description: Answer once it has settled or needs an approval, schema: { type: boolean } }
    slackTimestamp: { name: X-Slack-Request-Timestamp, in: header, required: true, schema: { type: integer } }

  responses:
    View: { description: The view, content: { application/json: { schema: { $ref: "#/components/schemas/View" } } } }
    Page: { description: Entries, content: { application/json: { schema: { $ref: "#/components/schemas/Page" } } } }
    Submission:
      description: The submission
      content: { application/json: { schema: { $ref: "#/components/schemas/Submission" } } }
    Chunks:
      description: The AI SDK's UI message stream, which ends with `[DONE]`
      headers: { x-vercel-ai-ui-message-stream: { required: true, schema: { const: v1 } } }
      content: { text/event-stream: { schema: { $ref: "#/components/schemas/Chunk" } } }
    Error:
      description: A 4xx has changed nothing, and a 503 is worth trying again
      headers: { Retry-After: { description: With `rate_limited` and any 503, schema: { type: integer } } }
      content: { application/json: { schema: { $ref: "#/components/schemas/ErrorBody" } } }

  schemas:
    # Requests
    SettingsFields:
      description: "`null` makes a field follow the configuration again"
      properties:
        model: { type: [string, "null"], description: "`provider:model`" }
        instructions: { type: [string, "null"], description: Not shown to end users }
        thinking: { enum: ["off", minimal, low, medium, high, xhigh, max, null] }
        extensions: { type: [array, "null"], items: { type: string } }
        tools: { type: [array, "null"], items: { type: string }, description: Narrows the tools to these }
        max_turns: { type: [integer, "null"] }
        max_cost_usd: { type: [number, "null"] }
        budgets: { type: [array, "null"], items: { type: string } }
        environment: { type: [string, "null"] }
        project: { type: [string, "null"] }
        title: { type: [string, "null"], description: The one setting that end users may change }
    Settings: { type: object, unevaluatedProperties: false, allOf: [{ $ref: "#/components/schemas/SettingsFields" }] }
    Fork:
      type: object
      unevaluatedProperties: false
      allOf: [{ $ref: "#/components/schemas/SettingsFields" }]
      required: [id]
      examples: [{ id: branch }]
      properties:
        id: { type: string }
        at: { type: [integer, "null"], description: The last inherited entry. The default is the newest }
    MessageFields:
      properties:
        content:
          oneOf:
            - type: [string, "null"]
            - type: array
              items: { oneOf: [{ $ref: "#/components/schemas/TextBlock" }, { $ref: "#/components/schemas/ImageBlock" }] }
        request_id: { type: [string, "null"], description: "Becomes the submission's id, and runs once" }
        author: { type: [string, "null"] }
        when_busy: { enum: [follow_up, steer, reject, null], default: follow_up }
        append_only: { type: [boolean, "null"], description: "Store it, and do not ask the model" }
        rewind_to: { type: [integer, "null"], description: First hide what follows this entry }
    Message:
      type: object
      unevaluatedProperties: false
      allOf: [{ $ref: "#/components/schemas/MessageFields" }]
      examples: [{ content: "What time is it?", request_id: first }]
    Reset:
      type: object
      additionalProperties: false
      properties: { note: { type: [string, "null"] }, request_id: { type: [string, "null"] } }
    Rewind:
      type: object
      additionalProperties: false
      required: [to]
      properties: { to: { type: integer }, request_id: { type: [string, "null"] } }
    Compact: { type: object, additionalProperties: false, properties: { focus: { type: [string, "null"] } } }
    Decide:
      type: object
      additionalProperties: false
      required: [approved]
      properties: { approved: { type: boolean }, reason: { type: [string, "null"] } }
    Schedule:
      description: Takes one of `in_seconds`, `at` and `cron`
      type: object
      additionalProperties: false
      required: [prompt]
      examples: [{ prompt: Remind me, in_seconds: 3600 }]
      properties:
        name: { description: The path's is used instead }
        prompt: { type: string }
        in_seconds: { type: [integer, "null"] }
        at: { type: [string, "null"], examples: ["2030-05-01T09:00"] }
        cron: { type: [string, "null"], examples: ["0 9 * * MON-FRI"] }
        time_zone: { type: [string, "null"], default: UTC }

    # Conversations
    Status: { enum: [idle, running, waiting, paused] }
    Stop: { enum: [end, length, refusal] }
    View:
      type: object
      unevaluatedProperties: false
      allOf: [{ $ref: "#/components/schemas/SettingsFields" }]
      required: [id, status, usage, usage_by_model, approvals, submissions, documents, blocked, last_error, last_seq, parent, created_at, updated_at]
      properties:
        id: { type: string }
        status: { $ref: "#/components/schemas/Status" }
        usage: { $ref: "#/components/schemas/Usage" }
        usage_by_model: { type: object, additionalProperties: { $ref: "#/components/schemas/Usage" } }
        approvals: { type: array, items: { $ref: "#/components/schemas/Approval" } }
        submissions: { type: array, items: { $ref: "#/components/schemas/Submission" }, description: Those not settled }
        documents:
          type: object
          additionalProperties: true
          properties:
            client_calls:
              description: Unanswered calls of client tools, by task
              type: object
              additionalProperties: { $ref: "#/components/schemas/OpenCall" }
        blocked: { type: array, items: { $ref: "#/components/schemas/Task" } }
        last_error: { oneOf: [{ $ref: "#/components/schemas/Error" }, { type: "null" }] }
        last_seq: { type: integer }
        parent: { $ref: "#/components/schemas/Parent" }
        created_at: { type: integer }
        updated_at: { type: integer }
    Parent:
      type: [object, "null"]
      additionalProperties: false
      required: [id, at]
      properties: { id: { type: string }, at: { type: integer } }
    Usage:
      type: object
      additionalProperties: false
      required: [input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd, unpriced_tokens]
      properties:
        input_tokens: { type: integer, description: Cached ones included }
        output_tokens: { type: integer }
        cache_read_tokens: { type: integer }
        cache_write_tokens: { type: integer }
        cost_usd: { type: number }
        unpriced_tokens: { type: integer, description: Those that `cost_usd` leaves out }
    Approval:
      type: object
      additionalProperties: false
      required: [id, tool, arguments]
      properties:
        id: { type: string }
        tool: { type: string }
        arguments: { type: object }
        call_id: { type: string }
        expires_at: { type: integer }
    OpenCall:
      type: object
      additionalProperties: false
      required: [tool, arguments, call_id, expires_at]
      properties:
        tool: { type: string }
        arguments: { type: object }
        call_id: { type: [string, "null"] }
        expires_at: { type: integer }
    Submission:
      type: object
      additionalProperties: false
      required: [id, status]
      properties:
        id: { type: string }
        status: { enum: [queued, running, waiting, done, unanswered] }
        text: { type: string, description: The final answer }
        seq: { type: integer, description: Its entry }
        stop: { $ref: "#/components/schemas/Stop" }
        reason: { $ref: "#/components/schemas/ErrorCode" }
        message: { type: string }
        content: { type: array, items: { $ref: "#/components/schemas/Block" }, description: While it is not in the history }
    Tasks:
      type: object
      additionalProperties: false
      required: [tasks]
      properties: { tasks: { type: array, items: { $ref: "#/components/schemas/Task" } } }
    Task:
      type: object
      additionalProperties: false
      required: [id, kind, status, conversation, background]
      properties:
        id: { type: string }
        kind: { type: string }
        status: { enum: [running, waiting, paused, stopping, blocked] }
        conversation: { type: integer, description: "0, or a sub-agent" }
        background: { type: boolean }
        owner: { type: string }
        name: { type: string }
        call_id: { type: string }
        until: { type: integer }
        signal: { type: string }
        waits_for: { type: array, items: { type: string } }
        interruptions: { type: integer }
        reason: { type: string }
    Files:
      type: object
      additionalProperties: false
      required: [files]
      properties: { files: { type: array, items: { $ref: "#/components/schemas/File" } } }
    File:
      type: object
      additionalProperties: false
      required: [path, size, seq]
      properties: { path: { type: string }, size: { type: integer }, seq: { type: integer, description: Its entry } }
    Listing:
      type: object
      additionalProperties: false
      required: [conversations, next]
      properties:
        conversations: { type: array, items: { $ref: "#/components/schemas/Summary" } }
        next: { type: [string, "null"] }
    Summary:
      type: object
      additionalProperties: false
      required: [id, title, status, cost_usd, parent, created_at, updated_at]
      properties:
        id: { type: string }
        title: { type: [string, "null"] }
        status: { $ref: "#/components/schemas/Status" }
        cost_usd: { type: number }
        parent: { $ref: "#/components/schemas/Parent" }
        created_at: { type: integer }
        updated_at: { type: integer }

    # Upkeep
    Import:
      type: object
      additionalProperties: false
      required: [id, next]
      properties: { id: { type: string }, next: { type: [string, "null"] } }
    CheckRequest:
      type: object
      additionalProperties: false
      properties:
        repair: { type: boolean, description: Rebuild what can be derived }
        cursor: { type: [string, "null"], description: The last answer's `next` }
    Checkup:
      type: object
      additionalProperties: false
      required: [findings, entries, next]
      properties:
        findings:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [part, message, repaired]
            properties:
              part: { enum: [conversation, ancestor, task, settings, document, sequence, entry, checkpoint] }
              message: { type: string }
              repaired: { type: boolean }
        entries: { type: integer, description: How many this request read }
        next: { type: [string, "null"] }
    ConfigurationCheck:
      type: object
      additionalProperties: false
      required: [model, error, warnings]
      properties:
        model: { type: [string, "null"] }
        error: { oneOf: [{ type: "null" }, { $ref: "#/components/schemas/Refusal" }] }
        warnings: { type: array, items: { type: string } }
    GcRequest:
      type: object
      additionalProperties: false
      required: [older_than_seconds]
      properties:
        older_than_seconds: { type: integer, minimum: 1 }
        dry_run: { type: boolean }
        cursor: { type: [string, "null"], description: The last answer's `next` }
    Sweep:
      type: object
      additionalProperties: false
      required: [deleted, kept, next]
      properties:
        deleted: { type: array, items: { $ref: "#/components/schemas/Summary" } }
        kept:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [conversation, reason]
            properties:
              conversation: { $ref: "#/components/schemas/Summary" }
              reason: { enum: [recent, paused, tasks, forks, failed] }
              forks: { type: integer }
              message: { type: string, description: Why it failed }
        next: { type: [string, "null"] }

    # History
    Page:
      type: object
      additionalProperties: false
      required: [entries, next]
      properties:
        entries: { type: array, items: { $ref: "#/components/schemas/Entry" } }
        next: { type: [integer, "null"], description: "The `after`, or with `before` alone the `before`, that continues" }
    Entry:
      type: object
      additionalProperties: false
      required: [seq, kind, at, content]
      properties:
        seq: { type: integer }
        kind:
          anyOf:
            - enum: [user, assistant, tool_result, system, compaction, reset, rewind, error]
            - { type: string, pattern: "\\.", description: An extension's own }
        at: { type: integer }
        content: { type: array, items: { $ref: "#/components/schemas/Block" } }
        submission: { type: string }
        author: { type: string }
        model: { type: string }
        usage: { $ref: "#/components/schemas/Usage" }
        stop: { $ref: "#/components/schemas/Stop" }
        aborted: { type: boolean, description: The answer was cut off }
        stopped: { type: boolean, description: "By a person, so the model still sees it" }
        omitted:
          description: What the provider refused of earlier entries
          type: object
          additionalProperties: false
          properties: { reasoning: { type: boolean }, images: { type: boolean } }
        call_id: { type: string }
        tool: { type: string }
        is_error: { type: boolean }
        decision:
          description: "`tool_result`: what a person answered, if the call needed approval"
          type: object
          additionalProperties: false
          required: [approved, reason, by]
          properties: { approved: { type: boolean }, reason: { type: [string, "null"] }, by: { type: [string, "null"] } }
        prompt: { $ref: "#/components/schemas/Prompt" }
        to: { type: integer, description: "`rewind`: the last entry that it keeps" }
        keep_from: { type: integer, description: "`compaction`: the first entry that it keeps" }
        error: { $ref: "#/components/schemas/Error" }
        task: { type: string }
        data: { description: An extension's }
    Prompt:
      description: Not shown to end users
      type: object
      additionalProperties: false
      required: [sections, tools]
      properties:
        sections:
          type: array
          items: { type: object, additionalProperties: false, properties: { name: { type: string }, text: { type: string } } }
        tools:
          type: array
          items:
            type: object
            additionalProperties: false
            properties: { name: { type: string }, description: { type: string }, parameters: { type: object } }
    Block:
      oneOf:
        - $ref: "#/components/schemas/TextBlock"
        - $ref: "#/components/schemas/ImageBlock"
        - type: object
          additionalProperties: false
          required: [type, text]
          properties: { type: { const: thinking }, text: { type: string }, replay: {} }
        - $ref: "#/components/schemas/CallBlock"
    TextBlock:
      type: object
      additionalProperties: false
      required: [type, text]
      properties: { type: { const: text }, text: { type: string }, replay: { description: The provider's own } }
    ImageBlock:
      type: object
      additionalProperties: false
      required: [type, data]
      properties:
        type: { const: image }
        media_type: { type: string }
        data: { type: string, contentEncoding: base64, description: "PNG, JPEG, GIF or WebP" }
    CallBlock:
      type: object
      additionalProperties: false
      required: [type, id, name, arguments]
      properties:
        type: { const: tool_call }
        id: { type: string }
        name: { type: string }
        arguments: { type: object }
        malformed: { type: string, description: Why it was not run }
        replay: {}

    # Events
    Event: { oneOf: [{ $ref: "#/components/schemas/Snapshot" }, { $ref: "#/components/schemas/Change" }] }
    Snapshot:
      type: object
      additionalProperties: false
      required: [type, view, entries, next, text, thinking, in_flight]
      properties:
        type: { const: snapshot }
        view: { $ref: "#/components/schemas/View" }
        entries: { type: array, items: { $ref: "#/components/schemas/Entry" } }
        next: { type: [integer, "null"], description: The `before` that reads the entries left out }
        text: { type: string }
        thinking: { type: string }
        in_flight: { type: array, items: { $ref: "#/components/schemas/InFlight" } }
    InFlight:
      type: object
      additionalProperties: false
      required: [conversation, call_id, text]
      properties: { conversation: { type: integer }, call_id: { type: [string, "null"] }, text: { type: string } }
    Change:
      type: object
      unevaluatedProperties: false
      required: [type]
      oneOf:
        - required: [text]
          properties: { type: { enum: [delta, thinking] }, text: { type: string } }
        - required: [call_id, text]
          properties: { type: { const: tool_output }, call_id: { type: string }, text: { type: string } }
        - required: [entry]
          properties: { type: { const: entry }, entry: { $ref: "#/components/schemas/Entry" } }
        - required: [submission]
          properties: { type: { enum: [queued, settled] }, submission: { $ref: "#/components/schemas/Submission" } }
        - required: [status, approvals, usage]
          properties:
            type: { const: status }
            status: { $ref: "#/components/schemas/Status" }
            approvals: { type: array, items: { $ref: "#/components/schemas/Approval" }, description: The oldest that fit in 4 KiB }
            more_approvals: { const: true, description: There are others }
            usage: { $ref: "#/components/schemas/Usage" }
        - required: [approval]
          properties: { type: { const: approval_requested }, approval: { $ref: "#/components/schemas/Approval" } }
        - required: [id]
          properties: { type: { const: approval_closed }, id: { type: string } }
        - required: [settings]
          properties: { type: { const: settings }, settings: { $ref: "#/components/schemas/Settings" } }
        - required: [name, patch]
          properties:
            type: { const: document }
            name: { type: string }
            patch: { type: array, items: { type: object }, description: A JSON Patch. A new document starts as null }
        - required: [conversation, event]
          properties: { type: { const: child }, conversation: { type: integer }, event: { $ref: "#/components/schemas/Change" } }
        - properties: { type: { const: deleted } }
    ClientFrame:
      type: object
      unevaluatedProperties: false
      required: [type]
      oneOf:
        - { allOf: [{ $ref: "#/components/schemas/MessageFields" }], properties: { type: { const: submit } } }
        - properties: { type: { const: abort }, request_id: { type: string } }
    ServerFrame:
      oneOf:
        - $ref: "#/components/schemas/Event"
        - type: object
          additionalProperties: false
          required: [type, submission]
          properties: { type: { const: accepted }, submission: { $ref: "#/components/schemas/Submission" } }
        - type: object
          additionalProperties: false
          required: [type, error]
          properties:
            type: { const: error }
            error: { $ref: "#/components/schemas/Refusal" }
            request_id: { type: [string, "null"] }

    # Errors
    ErrorCode:
      enum: [invalid, unknown_model, unpriced_model, too_large, not_found, gone, conflict, busy, queue_full, cost_cap,
        budget, turn_limit, model_error, context_overflow, aborted, restart_limit, storage, storage_full, unreadable,
        unavailable, failed]
    Error:
      type: object
      additionalProperties: false
      required: [code, message]
      properties: { code: { $ref: "#/components/schemas/ErrorCode" }, message: { type: string } }
    ErrorBody:
      type: object
      additionalProperties: false
      required: [error]
      properties: { error: { $ref: "#/components/schemas/Refusal" } }
    Refusal:
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code:
          oneOf:
            - $ref: "#/components/schemas/ErrorCode"
            - enum: [unauthorized, token_expired, forbidden, forbidden_origin, method_not_allowed, rate_limited, overloaded,
                too_many_sockets, bad_config, not_configured]
        message: { type: string }
        retry_after_seconds: { type: integer }

    # End users
    Rights: { type: array, items: { enum: [read, write, approve, signal] } }
    TokenRequest:
      type: object
      additionalProperties: false
      required: [user]
      properties:
        user: { type: string, pattern: "^[^~]+$" }
        conversation: { type: [string, "null"], description: "The one that it reaches, in place of the ids that start with `USER~`" }
        rights: { oneOf: [{ $ref: "#/components/schemas/Rights" }, { type: "null" }], default: [read, write] }
        ttl_seconds: { type: [integer, "null"], minimum: 1, maximum: 604800, default: 3600 }
        daily_budget_usd: { type: [number, "null"], exclusiveMinimum: 0 }
    Token:
      type: object
      additionalProperties: false
      required: [token, expires_at, prefix]
      properties: { token: { type: string }, expires_at: { type: integer }, prefix: { type: [string, "null"] } }
    Me:
      type: object
      additionalProperties: false
      required: [owner, user, conversation, prefix, rights, expires_at]
      properties:
        owner: { type: boolean }
        user: { type: [string, "null"] }
        conversation: { type: [string, "null"] }
        prefix: { type: [string, "null"] }
        rights: { $ref: "#/components/schemas/Rights" }
        expires_at: { type: [integer, "null"] }
    User:
      type: object
      additionalProperties: false
      required: [user, today, conversations, cost_usd]
      properties:
        user: { type: string }
        today: { type: object, additionalProperties: false, properties: { usd: { type: number }, tokens: { type: integer } } }
        conversations: { type: integer }
        cost_usd: { type: number }
    Project:
      type: object
      additionalProperties: false
      required: [project, today, notes, summaries]
      properties:
        project: { type: string }
        today:
          description: What was drawn on its daily budget, if it has one
          type: object
          additionalProperties: false
          properties: { usd: { type: number }, tokens: { type: integer } }
        notes: { type: array, items: { $ref: "#/components/schemas/MemoryItem" } }
        summaries: { type: array, items: { $ref: "#/components/schemas/MemoryItem" } }
    MemoryItem:
      type: object
      additionalProperties: false
      required: [id, conversation, from_end_user, at, text]
      properties:
        id: { type: string }
        conversation: { type: string }
        from_end_user: { type: boolean }
        at: { type: integer }
        text: { type: string }
    UserDeletion:
      type: object
      additionalProperties: false
      required: [deleted, done, shared]
      properties:
        deleted: { type: integer }
        done: { type: boolean }
        shared: { type: array, items: { type: string }, description: Conversations of others that they wrote in }

    # The AI SDK
    ChatRequest:
      description: Only the last two messages are read, and other fields are ignored
      type: object
      additionalProperties: true
      required: [id]
      examples: [{ id: hello, messages: [{ id: first, role: user, parts: [{ type: text, text: Hello }] }] }]
      properties:
        id: { type: string }
        messages: { type: array, items: { type: object } }
        message: { type: [object, "null"], description: "The last one, in place of `messages`" }
        trigger: { enum: [submit-message, regenerate-message, null], default: submit-message }
        messageId: { type: [string, "null"] }
    ChatPage:
      type: object
      additionalProperties: false
      required: [messages, next, running, error]
      properties:
        messages:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [id, role, parts]
            properties:
              id: { type: string }
              role: { enum: [user, assistant] }
              parts: { type: array, items: { $ref: "#/components/schemas/ChatPart" } }
        next: { type: [integer, "null"], description: The `before` that reads older ones }
        running: { type: boolean, description: There is an answer to resume }
        error: { oneOf: [{ $ref: "#/components/schemas/Error" }, { type: "null" }] }
    ChatCallFields:
      required: [toolCallId, input, providerExecuted]
      properties:
        toolCallId: { type: string }
        input: { type: object }
        providerExecuted: { type: boolean, description: False while it waits for the client to run it }
        toolMetadata: { type: object, additionalProperties: false, properties: { task: { type: string } } }
    ChatPart:
      type: object
      unevaluatedProperties: false
      required: [type]
      oneOf:
        - properties: { type: { const: step-start } }
        - required: [text]
          properties: { type: { enum: [text, reasoning] }, id: { type: string }, text: { type: string }, state: { const: done } }
        - required: [mediaType, url]
          properties: { type: { const: file }, mediaType: { type: string }, url: { type: string } }
        - allOf: [{ $ref: "#/components/schemas/ChatCallFields" }]
          required: [state]
          properties:
            type: { type: string, pattern: ^tool- }
            state: { enum: [input-available, approval-requested, output-available, output-error, output-denied] }
            output: {}
            errorText: { type: string }
            approval:
              type: object
              additionalProperties: false
              properties: { id: { type: string }, approved: { type: boolean }, reason: { type: string } }
    Chunk:
      type: object
      unevaluatedProperties: false
      required: [type]
      oneOf:
        - properties: { type: { const: start }, messageId: { type: string } }
        - properties: { type: { enum: [start-step, reset-step, finish-step, abort] } }
        - properties: { type: { enum: [text-start, text-end, reasoning-start, reasoning-end] }, id: { type: string } }
        - properties: { type: { enum: [text-delta, reasoning-delta] }, id: { type: string }, delta: { type: string } }
        - allOf: [{ $ref: "#/components/schemas/ChatCallFields" }]
          properties: { type: { const: tool-input-available }, toolName: { type: string } }
        - properties: { type: { const: tool-approval-request }, toolCallId: { type: string }, approvalId: { type: string } }
        - properties:
            type: { const: tool-approval-response }
            approvalId: { type: string }
            approved: { type: boolean }
            reason: { type: string }
        - properties:
            type: { enum: [tool-output-available, tool-output-error, tool-output-denied] }
            toolCallId: { type: string }
            output: {}
            errorText: { type: string }
            providerExecuted: { const: true }
        - properties:
            type: { const: finish }
            finishReason: { enum: [stop, length, content-filter, tool-calls, interrupted, other] }
        - properties: { type: { const: error }, errorText: { type: string } }

    # MCP
    JsonRpc:
      type: object
      additionalProperties: true
      required: [jsonrpc]
      properties:
        jsonrpc: { const: "2.0" }
        id: { type: [string, integer, "null"] }
        method: { type: string }
        params: { type: [object, "null"] }
        result: { type: [object, "null"] }
        error: { type: [object, "null"] }
    McpServers:
      type: object
      additionalProperties: false
      required: [servers]
      properties: { servers: { type: array, items: { $ref: "#/components/schemas/McpServer" } } }
    McpServer:
      type: object
      additionalProperties: false
      required: [name, state, transport, protocol_version, refreshed_at, tools, warnings, errors]
      properties:
        name: { type: string }
        state: { enum: [connecting, ready, failing, offline] }
        host: { type: string, description: The attached machine that runs it }
        transport: { enum: [stateless, streamable_http, sse, stdio, null] }
        protocol_version: { type: [string, "null"] }
        refreshed_at: { type: [integer, "null"] }
        tools: { type: array, items: { type: string }, description: By the server's own names }
        warnings: { type: array, items: { type: string } }
        errors: { $ref: "#/components/schemas/McpLog", description: "The last ten, newest first" }
        stderr: { $ref: "#/components/schemas/McpLog", description: "An attached server's last 100 lines, oldest first" }
    McpLog:
      type: array
      items:
        type: object
        additionalProperties: false
        required: [at, message]
        properties: { at: { type: integer }, message: { type: string } }
    McpChoices:
      type: object
      additionalProperties: false
      required: [servers]
      properties: { servers: { type: object, additionalProperties: { $ref: "#/components/schemas/McpChoice" } } }
    McpChoice:
      type: object
      additionalProperties: false
      properties:
        enabled: { type: [boolean, "null"], description: "`null` follows the configuration" }
        read_only: { type: boolean }
        tools: { type: [array, "null"], items: { type: string } }

    # Slack
    SlackChallenge: { type: object, additionalProperties: false, required: [challenge], properties: { challenge: { type: string } } }
    SlackForm:
      type: object
      additionalProperties: false
      required: [payload]
      properties: { payload: { type: string, contentMediaType: application/json } }
