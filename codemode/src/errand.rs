//! The task for any request of a script but a tool call. Its stored outcome makes the answer replayable.

use std::collections::BTreeMap;

use everturn::model::{Classification, Job};
use everturn::prelude::*;
use everturn::{Exposure, Question};
use everturn_extensions::tool_search::rank;
use serde_json::{Value, json};

use crate::request::Request;
use crate::{Setup, declare};

const DEFAULT_MATCHES: usize = 5;
const MOST_MATCHES: usize = 50;

/// What scripts keep between runs.
#[derive(Default, Serialize, Deserialize)]
struct Store(BTreeMap<String, Value>);

impl Document for Store {
    const NAME: &str = "codemode.store";
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    /// As text, since the script may have nested it too deeply to be read back as part of a task.
    Answer(String),
    Refuse(Error),
}

impl Task for Errand {
    const NAME: &str = "codemode.errand";
    type Output = Value;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        match self {
            Self::Answer(request) => answer(&cx, Request::parse(&request)?).await.map(Next::done),
            Self::Refuse(error) => Err(error),
        }
    }
}

async fn answer(cx: &Cx, request: Request) -> Result<Value> {
    let options = &cx.resource::<Setup>()?.options;
    match request {
        Request::Tool { .. } => Err(Error::invalid("a tool call is not an errand")),
        Request::Search { query, limit } => {
            let found = rank(&callable(cx).await?, &query);
            let found = found.iter().take(limit.unwrap_or(DEFAULT_MATCHES).min(MOST_MATCHES));
            Ok(found
                .map(|tool| json!({ "name": tool.name(), "declaration": declare::tool(tool.spec()) }))
                .collect())
        }
        Request::Get(key) => Ok(cx.document::<Store>()?.0.remove(&key).unwrap_or_default()),
        Request::Set { key, value } => {
            cx.on_commit(|tx| {
                tx.update(|Store(values)| match value {
                    Some(value) => drop(values.insert(key, value)),
                    None => drop(values.remove(&key)),
                })
            });
            Ok(Value::Null)
        }
        Request::Text { model, prompt, instructions, max_output_tokens } => {
            let model = allowed(model, &options.text_models, "text_models")?;
            let instructions = instructions.unwrap_or_default();
            let question = Question { model, instructions, text: prompt, max_output_tokens, thinking: None };
            Ok(cx.consult(question).await?.into())
        }
        Request::Classify { model, state, questions } => {
            let model = allowed(model, &options.classifier_models, "classifier_models")?;
            let reply = cx.perform(&model, &Job::Classify(Classification { state, questions })).await?;
            Ok(serde_json::from_str(reply.iter().find_map(Block::as_text).unwrap_or_default())?)
        }
        Request::Image { model, prompt } => {
            let model = allowed(model, &options.image_models, "image_models")?;
            let reply = cx.perform(&model, &Job::Draw(prompt)).await?;
            let image = reply.into_iter().find(|block| matches!(block, Block::Image(_)));
            Ok(json!(image.ok_or_else(|| Error::failed(format!("{model} drew nothing")))?))
        }
    }
}

/// The conversation's tools that are of use to a script.
pub async fn callable(cx: &Cx) -> Result<Vec<std::rc::Rc<Tool>>> {
    let mut tools = cx.tools().await?;
    tools.retain(|tool| tool.name() != crate::NAME && tool.exposed() != Exposure::Finder);
    Ok(tools)
}

fn allowed(wanted: Option<String>, models: &[String], key: &str) -> Result<String> {
    let model = models.iter().find(|model| wanted.as_ref().is_none_or(|wanted| wanted == *model));
    model.cloned().ok_or_else(|| {
        Error::invalid(format!("scripts may use only the models in codemode.{key}: {models:?}"))
    })
}
