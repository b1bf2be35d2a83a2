// An object that does nothing, whose cold start is subtracted from the others'.

export class Chat {
  fetch(): Response {
    return Response.json([]);
  }
}

export default {
  fetch: (request, env) => env.Chat.getByName("empty").fetch(request),
} satisfies ExportedHandler<{ Chat: DurableObjectNamespace }>;
