// Runs inside workerd, around the app. `/restart` resets one object, as a deploy or a move does, while the
// Worker in front lives on. Killing workerd would end both.

export function restartable(app: any) {
  class Conversation extends app.Conversation {
    readonly #state: any;

    constructor(state: any, env: unknown) {
      super(state, env);
      this.#state = state;
    }

    fetch(request: Request) {
      if (request.url.includes("/restart?")) this.#state.abort("restarted by a test");
      return super.fetch(request);
    }
  }
  function fetch(request: Request, env: any, context: unknown) {
    const { pathname, searchParams } = new URL(request.url);
    if (pathname !== "/restart") return app.fetch(request, env, context);
    const object = env.CONVERSATIONS.getByName(searchParams.get("id"));
    return object.fetch(request.url).catch((error: Error) => new Response(error.message));
  }
  return { Conversation, fetch };
}
