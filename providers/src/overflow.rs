//! Tells from an error's words that the input is too long. Every host words that in its own way.

/// Phrases that leave no doubt.
const PHRASES: &[&str] = &[
    "context_length_exceeded",
    "context length exceeded",
    "context_window_exceeded",
    "context window exceeded",
    "request_too_large",
    "request_body_too_large",
    "request_json_values_limit_exceeded",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceeds the context",
    "exceed context limit",
    "exceeds the available context size",
    "exceeded this model context window",
    "exceeded model token limit",
    "exceeds the maximum number of tokens",
    "maximum context length",
    "maximum prompt length",
    "maximum allowed input length",
    "longer than the model's context length",
    "greater than the context length",
    "reduce the length of the messages",
];

const INPUT: &[&str] = &[
    "prompt",
    "input",
    "context",
    "messages",
    "conversation",
    "total tokens",
    "many tokens",
    "token limit",
    "上下文",
    "输入",
];
const LENGTH: &[&str] = &["token", "length", "context", "too long", "长"];
const EXCESS: &[&str] = &[
    "exceed",
    "overflow",
    "too long",
    "too large",
    "too big",
    "too many",
    "over the limit",
    "over the max",
    "longer than",
    "larger than",
    "greater than",
    "more than",
    "must be <",
    "must have less",
    "should be [",
    "超",
    "过长",
];
/// Other things that can be too long, and that a summary would not shorten.
const OTHER: &[&str] = &[
    "image",
    "tools[",
    "tools.",
    "function",
    "schema",
    "_id",
    ".id'",
    ".name",
    "cache_key",
    "deadline",
    "timeout",
    "rate limit",
    "quota",
    "throttl",
    "wait",
];
const OUTPUT: &[&str] = &["max_tokens", "max_completion", "max_output", "budget_tokens", "output token"];
const INPUT_WITH_OUTPUT: &[&str] = &["prompt", "context", "input token", "input length"];

fn says(words: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| words.contains(phrase))
}

/// Each of these takes an error's words in lower case.
pub fn is_stated(words: &str) -> bool {
    says(words, PHRASES)
}

/// The words name the input, its length and an excess, and nothing else that they could be about.
pub fn is_described(words: &str) -> bool {
    [INPUT, LENGTH, EXCESS].iter().all(|phrases| says(words, phrases))
        && !says(words, OTHER)
        && (!says(words, OUTPUT) || says(words, INPUT_WITH_OUTPUT))
}

/// One request is over a whole minute's allowance of tokens, so no wait would let it through.
pub fn is_over_rate_limit(words: &str) -> bool {
    let number_after = |label: &str| {
        words.split(label).skip(1).find_map(|rest| {
            rest.trim_start_matches([' ', ':', '~']).split([',', '.', ' ']).next()?.parse::<u64>().ok()
        })
    };
    let is_over =
        number_after("requested").zip(number_after("limit")).is_some_and(|(asked, most)| asked > most);
    // A limit of zero is an account with no access to the model.
    words.contains("token")
        && number_after("limit") != Some(0)
        && (is_over || words.contains("request too large"))
}
