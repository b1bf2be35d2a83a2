//! A tool that POSTs its arguments to a URL.

use everturn::Exposure;
use everturn::http::Request;
use everturn::prelude::*;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Map, Value};

use crate::http_result::{self, MOST_BODY};

const NOT_IN_HEADERS: &AsciiSet = &CONTROLS.add(b'%').add(b' ');

/// An endpoint, as a tool. The response's body is the result.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpTool {
    /// Where the arguments are POSTed, as JSON.
    pub url: String,
    /// What the model is told of it.
    #[serde(default)]
    pub description: String,
    /// A JSON Schema. The default is no parameters.
    #[serde(default)]
    pub parameters: Value,
    /// Sent with each call.
    #[serde(default)]
    pub headers: std::collections::BTreeMap<String, String>,
    /// The endpoint honours `Idempotency-Key`, or only reads, so a call that was cut off is sent again.
    #[serde(default)]
    pub replay_safe: bool,
    /// It changes nothing. So it is replay-safe, and a rewind need not tell the model of its calls.
    #[serde(default)]
    pub read_only: bool,
    /// A person must approve each call.
    #[serde(default)]
    pub approval: bool,
    /// Who is told of it.
    #[serde(default)]
    pub exposure: Exposure,
    /// How long a call may take. The default is that of any [`Tool`].
    pub timeout_seconds: Option<u32>,
}

impl HttpTool {
    /// The tool.
    pub fn named(mut self, name: &str) -> Tool {
        let (replay_safe, approval, timeout) = (self.replay_safe, self.approval, self.timeout_seconds);
        let (exposure, read_only) = (self.exposure, self.read_only);
        let (description, parameters) = (std::mem::take(&mut self.description), self.parameters.take());
        let mut tool = Tool::from_schema(name, description, parameters, async move |cx, arguments| {
            self.call(&cx, &arguments).await
        });
        tool = tool.exposure(exposure);
        if replay_safe {
            tool = tool.replay_safe();
        }
        if read_only {
            tool = tool.read_only();
        }
        if approval {
            tool = tool.needs_approval();
        }
        timeout.into_iter().fold(tool, |tool, seconds| tool.timeout(Duration::from_secs(seconds.into())))
    }

    async fn call(&self, cx: &Cx, arguments: &Map<String, Value>) -> Result<ToolOutput> {
        let mut request = Request::post_json(&self.url, serde_json::to_vec(arguments)?);
        for (name, value) in self.headers.clone().into_iter().chain(caller_headers(cx)?) {
            request = request.header(&name, value);
        }
        let request = request.header("idempotency-key", cx.idempotency_key());

        let broke =
            |error: Error| Error::failed(format!("The request failed, and its outcome is unknown: {error}"));
        let mut response = cx.http().send(request).await.map_err(broke)?;
        let body = response.read(MOST_BODY).await.map_err(broke)?;
        Ok(http_result::read(cx, &response, body))
    }
}

/// The headers that tell a service whom a call is for: the conversation, the verified user and so on.
pub fn caller_headers(cx: &Cx) -> Result<Vec<(String, String)>> {
    let settings = cx.settings()?;
    let facts = [
        ("everturn-conversation", Some(cx.conversation_id())),
        ("everturn-user", cx.user()),
        ("everturn-project", settings.project.as_deref()),
        ("everturn-environment", settings.environment.as_deref()),
    ];
    let encoded = |value| utf8_percent_encode(value, NOT_IN_HEADERS).to_string();
    Ok(facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), encoded(value?)))).collect())
}
