//! Proxies and firewalls answer in HTML, which is of no use in an error message.

const LONGEST_TITLE: usize = 100;

/// The text, with a page at its end replaced by that page's title. `None` if it has no page.
pub fn without_page(text: &str) -> Option<String> {
    let lower_case = text.to_ascii_lowercase();
    let starts = ["<!doctype html", "<html", "<head>", "<body", "<title>", "<h1>"];
    let start = starts.iter().filter_map(|tag| lower_case.find(tag)).min()?;
    let inside = |tag: &str| {
        let opened = start + lower_case.get(start..)?.find(tag)?;
        let (_, rest) = text.get(opened..)?.split_once('>')?;
        let words: Vec<_> = rest.split('<').next()?.split_whitespace().take(LONGEST_TITLE).collect();
        Some(words.join(" ").chars().take(LONGEST_TITLE).collect::<String>())
            .filter(|title| !title.is_empty())
    };
    let title = inside("<title").or_else(|| inside("<h1"));
    let before = text.get(..start)?.split('<').next()?;
    Some(format!("{before}{}", title.as_deref().unwrap_or("a web page came back in place of an answer")))
}
