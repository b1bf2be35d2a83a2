use serde::Deserialize;

/// What scripts may use.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Calls of any kind in one script.
    pub max_calls: u32,
    /// How many of those may be to a model.
    pub max_model_calls: u32,
    /// The engine's work for one script. A simple operation in JavaScript takes a few steps.
    pub max_steps: u32,
    /// The models of `models.text`. The first of each list is its default.
    pub text_models: Vec<String>,
    /// The models of `models.classify`.
    pub classifier_models: Vec<String>,
    /// The models of `models.image`.
    pub image_models: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_calls: 1000,
            max_model_calls: 50,
            max_steps: 1_000_000_000,
            text_models: Vec::new(),
            classifier_models: Vec::new(),
            image_models: Vec::new(),
        }
    }
}

const LEAD: &str = "\
Run JavaScript that calls your tools. You see only what it returns and logs, so use it to make many calls, \
run them in parallel, or filter large results. It has no network, timers or imports.
- await tools.NAME(args): the tool's structured result if it has one, else its text (JSON.parse it if need be), \
or {text, images} if it has images. A failure throws.
- await searchTools(query, limit?): the types of the tools that match, including tools you cannot see. \
Object.keys(tools) names them all.
- await store.get(key), await store.set(key, value): JSON kept between scripts.
- showImage(image): adds an image to the result.";
const TEXT: &str = "models.text({prompt, instructions?, max_output_tokens?, model?}): a string";
const CLASSIFY: &str = "\
models.classify({state: object, questions: {NAME: {type, instructions, criteria}}, model?}): {NAME: answer}. \
Type \"choice\" takes criteria {label: meaning} and gives {choice, probabilities, confidence}; \"score\" takes \
[level] and gives {score, confidence}; \"bool\" takes {true: meaning, false: meaning} and gives {probability}";
const IMAGE: &str = "models.image({prompt, model?}): an image";

impl Options {
    /// The tool's description.
    pub(crate) fn describe(&self) -> String {
        let kinds =
            [(TEXT, &self.text_models), (CLASSIFY, &self.classifier_models), (IMAGE, &self.image_models)];
        let allowed = kinds.into_iter().filter(|(_, models)| !models.is_empty());
        let models: String = allowed
            .map(|(usage, models)| format!("\n- await {usage}. Models: {}.", models.join(", ")))
            .collect();
        let model_calls = if models.is_empty() {
            String::new()
        } else {
            format!(", {} of them to models", self.max_model_calls)
        };
        format!("{LEAD}{models}\nA script may make {} calls{model_calls}.", self.max_calls)
    }
}
