//! Classifiers (the System One API) and image generation (OpenAI's Images API, or OpenRouter's chat).

use std::collections::BTreeMap;
use std::rc::Rc;

use everturn::http::{Http, Request};
use everturn::model::{
    Classification, Fault, Job, ModelError, ModelEvent, ModelStream, Query, Reply, Stop, Usage,
};
use everturn::{Block, Image, limits};
use futures::{FutureExt, StreamExt, stream};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::endpoint::Host;
use crate::exchange::{open, parse};
use crate::failure;

const MOST_BODY: usize = 2 * limits::IMAGE;

/// The path under the base URL, and the body.
pub fn encode(host: Host, model: &str, job: &Job) -> Option<(&'static str, Value)> {
    Some(match job {
        Job::Classify(Classification { state, questions }) => {
            let questions: BTreeMap<_, _> =
                questions.iter().map(|(name, query)| (name, question(query))).collect();
            ("systemone", json!({ "model": model, "state": state, "questions": questions }))
        }
        Job::Draw(prompt) if host == Host::Openrouter => {
            let messages = json!([{ "role": "user", "content": prompt }]);
            ("chat/completions", json!({ "model": model, "messages": messages, "modalities": ["image"] }))
        }
        Job::Draw(prompt) => ("images/generations", json!({ "model": model, "prompt": prompt })),
        _ => return None,
    })
}

fn question(query: &Query) -> Value {
    match query {
        Query::Bool { instructions, criteria } => {
            json!({ "type": "noul", "instructions": instructions, "criteria": criteria })
        }
        other => json!(other),
    }
}

pub fn exchange(
    http: Rc<dyn Http>,
    request: Request,
    host: Host,
    job: Job,
    reports_cost: bool,
) -> ModelStream {
    let items = async move {
        let mut response = match open(&*http, request, host).await {
            Ok(response) => response,
            Err(items) => return items,
        };
        let body = match response.read(MOST_BODY).await {
            Ok(body) if body.len() > MOST_BODY => Err(unusable("it is too large")),
            Ok(body) => parse::<Body>(&body),
            Err(error) => Err(failure::of_transport(&error, host)),
        };
        // An accepted request is billed even if its response is of no use.
        let usage = body.as_ref().ok().and_then(|body| body.usage.as_ref());
        let billed = usage.map(|usage| usage.events(reports_cost)).unwrap_or_default();
        let content = body.and_then(|body| match &job {
            Job::Classify(asked) => body.answers(asked),
            _ => body.images(),
        });
        vec![Ok(billed), content.map(|content| vec![ModelEvent::Done(Reply { content, stop: Stop::End })])]
    };
    items.map(stream::iter).flatten_stream().boxed_local()
}

fn unusable(why: &str) -> ModelError {
    ModelError::new(Fault::Denied, format!("the response cannot be used: {why}"))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    usage: Option<Counts>,
    answers: BTreeMap<String, Value>,
    data: Vec<Picture>,
    choices: Vec<Value>,
}

#[derive(Deserialize)]
struct Counts {
    #[serde(alias = "prompt_tokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "completion_tokens")]
    output_tokens: Option<u64>,
    cost: Option<f64>,
}

#[derive(Deserialize)]
struct Picture {
    b64_json: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Answer {
    Choice { choice: String, probabilities: BTreeMap<String, f64>, confidence: f64 },
    Score { score: f64, confidence: f64 },
    Noul { noul: f64 },
}

impl Counts {
    fn events(&self, reports_cost: bool) -> Vec<ModelEvent> {
        let (input_tokens, output_tokens) = (self.input_tokens.unwrap_or(0), self.output_tokens.unwrap_or(0));
        let usage = ModelEvent::Usage(Usage { input_tokens, output_tokens, ..Usage::default() });
        [usage].into_iter().chain(self.cost.filter(|_| reports_cost).map(ModelEvent::Cost)).collect()
    }
}

impl Body {
    fn answers(self, asked: &Classification) -> Result<Vec<Block>, ModelError> {
        let mut answers = Map::new();
        for (name, query) in &asked.questions {
            let answer = match (query, self.answers.get(name).map(Answer::deserialize)) {
                (Query::Choice { .. }, Some(Ok(Answer::Choice { choice, probabilities, confidence }))) => {
                    json!({ "choice": choice, "probabilities": probabilities, "confidence": confidence })
                }
                (Query::Score { .. }, Some(Ok(Answer::Score { score, confidence }))) => {
                    json!({ "score": score, "confidence": confidence })
                }
                (Query::Bool { .. }, Some(Ok(Answer::Noul { noul }))) => json!({ "probability": noul }),
                _ => return Err(unusable(&format!("it does not answer {name:?}"))),
            };
            answers.insert(name.clone(), answer);
        }
        Ok(vec![Block::text(Value::Object(answers).to_string())])
    }

    fn images(self) -> Result<Vec<Block>, ModelError> {
        let in_chat = self.choices.iter().filter_map(|choice| choice.pointer("/message/images")?.as_array());
        let in_chat = in_chat.flatten().filter_map(|image| {
            let url = image.pointer("/image_url/url")?.as_str()?;
            let (media_type, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
            Some(Image { media_type: media_type.to_owned(), data: data.to_owned() })
        });
        let listed = self.data.into_iter().filter_map(|picture| picture.b64_json);
        let listed = listed.map(|data| Image { media_type: "image/png".to_owned(), data });
        let images: Vec<_> = listed.chain(in_chat).map(Block::Image).collect();
        if images.is_empty() { Err(unusable("it holds no image")) } else { Ok(images) }
    }
}
