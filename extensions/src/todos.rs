//! `todos`: a list that the model keeps of its work, and that clients can show.

use everturn::prelude::*;

const MOST_ITEMS: usize = 200;

/// Replace your to-do list. Use it to plan work of several steps, and keep it current as you go.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Todos {
    /// The whole list, in order.
    pub items: Vec<Todo>,
}

impl Document for Todos {
    const NAME: &str = "todos";
}

/// One step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Todo {
    /// What is to be done.
    pub text: String,
    /// How far it has got.
    pub status: TodoStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "doc comments would lengthen the schema that the model is sent")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Done,
}

/// Read your to-do list.
#[derive(Deserialize, JsonSchema)]
struct ReadTodos {}

/// The `todos` extension, with the tools `write_todos` and `read_todos` and the document [`Todos`].
pub fn extension() -> Extension {
    Extension::new("todos")
        .tool(Tool::new("write_todos", write).replay_safe())
        .tool(Tool::new("read_todos", async |cx: Cx, _: ReadTodos| cx.document::<Todos>()).read_only())
}

async fn write(cx: Cx, todos: Todos) -> Result<String> {
    if todos.items.len() > MOST_ITEMS {
        return Err(Error::invalid(format!("the list may have at most {MOST_ITEMS} items")));
    }
    let (done, all) =
        (todos.items.iter().filter(|item| item.status == TodoStatus::Done).count(), todos.items.len());
    cx.on_commit(|tx| tx.update(|stored| *stored = todos));
    Ok(format!("Saved: {done} of {all} done."))
}
