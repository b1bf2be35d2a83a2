use std::borrow::Cow;
use std::fmt::Write;
use std::rc::Rc;

use encoding_rs::UTF_8;
use everturn::prelude::*;
use everturn::{ErrorCode, Image, IntoOutput, Secrets, clip, limits, resolve_path};
use regex_lite::RegexBuilder;
use serde::de::DeserializeOwned;

use super::{Environment, FileCall, HandOver, IgnorePatterns, choice, edit};

/// Under the harness's own limit, so that a tool can say how to go on instead of losing its middle.
const MOST_OUTPUT: usize = limits::TOOL_OUTPUT - 1024;
const LONGEST_MATCH: usize = 400;
const IMAGE_ENDINGS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];

/// Read a text file or a picture.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Read {
    path: String,
    /// The first line, from 1.
    offset: Option<usize>,
    /// How many lines.
    limit: Option<usize>,
}

/// Create a file, or replace all of it.
#[derive(Serialize, Deserialize, JsonSchema)]
struct WriteFile {
    path: String,
    content: String,
}

/// Replace a piece of a file's text.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Edit {
    path: String,
    /// Exactly as it is in the file. It must be there once, unless replace_all is set.
    old_text: String,
    new_text: String,
    #[serde(default)]
    replace_all: bool,
}

/// List the files under a directory, at any depth, with their sizes.
#[derive(Serialize, Deserialize, JsonSchema)]
struct List {
    /// The default is the working directory.
    path: Option<String>,
}

/// Find the lines that match a regular expression.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Grep {
    pattern: String,
    /// A file or a directory. The default is the working directory.
    path: Option<String>,
    #[serde(default)]
    ignore_case: bool,
}

/// Run a shell command in the working directory.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Bash {
    command: String,
}

/// One call's view of its environment.
struct Place<Context = Cx> {
    cx: Context,
    environment: Rc<dyn Environment<Context>>,
    directory: String,
    ignored: Rc<IgnorePatterns>,
    /// A [`FileCall`] carries none. It is given those known where it is performed, and masked again when it is back.
    secrets: Secrets,
}

pub fn over(name: &str, environment: Rc<dyn Environment>) -> Vec<Tool> {
    let site = (Rc::from(name), Rc::clone(&environment));
    let changes = [tool("write", &site, Place::write), tool("edit", &site, Place::edit)];
    let changes = changes.map(|tool| if environment.commits_changes() { tool.replay_safe() } else { tool });
    let reads = [
        tool("read", &site, Place::read),
        tool("list", &site, Place::list),
        tool("grep", &site, Place::grep),
    ];
    let bash = environment.shell().map(|shell| {
        let bash = tool("bash", &site, Place::bash);
        if shell.needs_approval() { bash.needs_approval() } else { bash }
    });
    reads.map(Tool::read_only).into_iter().chain(changes).chain(bash).collect()
}

fn tool<A, R>(
    name: &str,
    site: &(Rc<str>, Rc<dyn Environment>),
    run: impl AsyncFn(Place, A) -> Result<R> + 'static,
) -> Tool
where
    A: Serialize + DeserializeOwned + JsonSchema + 'static,
    R: IntoOutput,
{
    let ((own_name, environment), tool) = (site.clone(), name.to_owned());
    Tool::new(name, async move |cx: Cx, arguments| {
        let settings = cx.settings()?;
        let (chosen, directory) = choice(&settings);
        let directory = resolve_path("/", directory)?;
        let ignored = cx.resource::<IgnorePatterns>().unwrap_or_default();
        if chosen == &*own_name {
            let (environment, secrets) = (Rc::clone(&environment), cx.secrets().clone());
            return run(Place { cx, environment, directory, ignored, secrets }, arguments)
                .await?
                .into_output();
        }
        let elsewhere = cx.resource::<HandOver>().ok().filter(|it| it.environment == chosen);
        let unknown = || Error::new(ErrorCode::NotFound, format!("there is no environment {chosen:?}"));
        let call = FileCall {
            tool: tool.clone(),
            arguments: serde_json::to_value(arguments)?,
            ignored: Rc::unwrap_or_clone(ignored),
        };
        Ok((elsewhere.ok_or_else(unknown)?.start)(&directory, call))
    })
}

pub async fn perform(
    call: FileCall,
    environment: Rc<dyn Environment<()>>,
    directory: &str,
    secrets: Secrets,
) -> Result<ToolOutput> {
    let (directory, ignored, arguments) = (directory.to_owned(), Rc::new(call.ignored), call.arguments);
    let place = Place { cx: (), environment, directory, ignored, secrets };
    match &*call.tool {
        "read" => place.read(serde_json::from_value(arguments)?).await,
        "write" => place.write(serde_json::from_value(arguments)?).await.map(ToolOutput::text),
        "edit" => place.edit(serde_json::from_value(arguments)?).await.map(ToolOutput::text),
        "list" => place.list(serde_json::from_value(arguments)?).await.map(ToolOutput::text),
        "grep" => place.grep(serde_json::from_value(arguments)?).await.map(ToolOutput::text),
        other => Err(Error::invalid(format!("there is no file tool {other:?}"))),
    }
}

impl<Context> Place<Context> {
    fn resolve(&self, path: Option<&str>) -> Result<String> {
        resolve_path(&self.directory, path.unwrap_or("."))
    }

    fn check_is_allowed(&self, path: &str) -> Result<()> {
        self.ignored.check(path)?;
        self.ignored.check(&self.environment.real_path(path)?)
    }

    /// The files under a directory that are not ignored.
    async fn files(&self, directory: &str) -> Result<Vec<(String, u64)>> {
        let real = self.environment.real_path(directory)?;
        let mut files = self.environment.list(&self.cx, directory).await?;
        files.retain(|(path, _)| {
            let is_linked_to_ignored =
                real != directory && self.ignored.covers(&path.replacen(directory, &real, 1));
            !is_linked_to_ignored && !self.ignored.covers(path)
        });
        Ok(files)
    }

    /// As the model can pass it back.
    fn show<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(self.directory.trim_end_matches('/'))
            .and_then(|rest| rest.strip_prefix('/'))
            .unwrap_or(path)
    }

    async fn read(self, args: Read) -> Result<ToolOutput> {
        let path = self.resolve(Some(&args.path))?;
        self.check_is_allowed(&path)?;
        let content = self.environment.read(&self.cx, &path).await?.ok_or_else(|| missing(&path))?;
        if IMAGE_ENDINGS.iter().any(|ending| path.to_ascii_lowercase().ends_with(ending)) {
            return Ok(ToolOutput::new(vec![Block::Image(Image::new(&content))]));
        }
        // Before it is cut into lines, which could cut a secret.
        let text =
            as_text(&content).ok_or_else(|| Error::invalid(format!("{path} is binary, and not text")))?;
        let text = self.secrets.mask(&text);
        let (first, total) = (args.offset.unwrap_or(1).max(1), text.lines().count());
        if first > total.max(1) {
            return Err(Error::invalid(format!("{path} has only {total} lines")));
        }
        let (mut shown, mut next) = (String::new(), first);
        for line in text.split_inclusive('\n').skip(first - 1).take(args.limit.unwrap_or(usize::MAX)) {
            if !shown.is_empty() && shown.len() + line.len() > MOST_OUTPUT {
                break;
            }
            shown += &clip(line, MOST_OUTPUT);
            next += 1;
        }
        if next <= total {
            write!(shown, "\n[There are {total} lines. Go on with offset {next}.]")?;
        }
        Ok(ToolOutput::text(shown))
    }

    async fn write(self, args: WriteFile) -> Result<String> {
        let written = |path: &str, old: Option<&[u8]>| {
            let masks = |text: &str| text.matches(Secrets::MASK).count();
            let old = old.and_then(as_text);
            if old.is_some_and(|old| masks(&args.content) > masks(&old)) {
                return Err(Error::invalid(format!(
                    "this would replace a secret in {path} by the {} that you were shown; use `edit`",
                    Secrets::MASK
                )));
            }
            Ok(args.content.clone().into_bytes())
        };
        self.change(&args.path, written).await
    }

    async fn edit(self, args: Edit) -> Result<String> {
        let edited = |path: &str, old: Option<&[u8]>| {
            let old = old.ok_or_else(|| missing(path))?;
            if old.contains(&0) {
                return Err(Error::invalid(format!("{path} is binary or UTF-16, and cannot be edited")));
            }
            edit::replace(old, &args.old_text, &args.new_text, args.replace_all)
        };
        self.change(&args.path, edited).await
    }

    async fn change(
        &self,
        path: &str,
        new_content: impl Fn(&str, Option<&[u8]>) -> Result<Vec<u8>>,
    ) -> Result<String> {
        let path = self.resolve(Some(path))?;
        self.check_is_allowed(&path)?;
        let rewrite = |old: Option<&[u8]>| {
            let new = new_content(&path, old)?;
            let summary = edit::summarize(old, &new);
            Ok((new, summary))
        };
        Ok(format!("{}: {}.", self.show(&path), self.environment.change(&self.cx, &path, &rewrite).await?))
    }

    async fn list(self, args: List) -> Result<String> {
        let directory = self.resolve(args.path.as_deref())?;
        let files = self.files(&directory).await?;
        let mut report = String::new();
        for (index, (path, size)) in files.iter().enumerate() {
            if report.len() > MOST_OUTPUT - limits::PATH {
                return Ok(format!("{report}[{} more. List a subdirectory.]", files.len() - index));
            }
            writeln!(report, "{} ({size} bytes)", self.show(path))?;
        }
        Ok(if files.is_empty() { format!("There are no files under {directory}.") } else { report })
    }

    async fn grep(self, args: Grep) -> Result<String> {
        let pattern = RegexBuilder::new(&args.pattern)
            .case_insensitive(args.ignore_case)
            .size_limit(256 * 1024)
            .build();
        let pattern =
            pattern.map_err(|error| Error::invalid(format!("the pattern is not valid: {error}")))?;
        let target = self.resolve(args.path.as_deref())?;
        let mut paths: Vec<String> = self.files(&target).await?.into_iter().map(|(path, _)| path).collect();
        if paths.is_empty() {
            self.check_is_allowed(&target)?;
            paths.push(target.clone());
        }
        let (mut report, mut binaries) = (String::new(), 0);
        for path in &paths {
            let content = match self.environment.read(&self.cx, path).await {
                // On a real disk some files are too large, or not ours to read.
                Err(error)
                    if *path != target && matches!(error.code, ErrorCode::TooLarge | ErrorCode::Failed) =>
                {
                    writeln!(report, "[Not searched: {error}]")?;
                    continue;
                }
                content => content?.unwrap_or_default(),
            };
            let Some(text) = as_text(&content) else {
                binaries += 1;
                continue;
            };
            // Before the search, whose answers would spell a secret out.
            let text = self.secrets.mask(&text);
            for (index, line) in text.lines().enumerate().filter(|(_, line)| pattern.is_match(line)) {
                if report.len() > MOST_OUTPUT - limits::PATH - LONGEST_MATCH {
                    return Ok(report + "[There are more. Narrow the search.]");
                }
                writeln!(
                    report,
                    "{}:{}: {}",
                    self.show(path),
                    index + 1,
                    clip(line, LONGEST_MATCH).replace('\n', " ")
                )?;
            }
        }
        Ok(match (report.is_empty(), binaries) {
            (true, 0) => "Nothing matches.".to_owned(),
            (true, _) => format!("Nothing matches. [Binary files not searched: {binaries}.]"),
            (false, 0) => report,
            (false, _) => format!("{report}[Binary files not searched: {binaries}.]"),
        })
    }
}

impl Place {
    async fn bash(self, args: Bash) -> Result<ToolOutput> {
        let shell = self.environment.shell().ok_or_else(|| Error::failed("this environment has no shell"))?;
        shell.run(&self.cx, &self.directory, &args.command).await
    }
}

/// `None` for a binary file. A byte that is not UTF-8 reads as U+FFFD, unless a byte order mark says UTF-16.
fn as_text(content: &[u8]) -> Option<Cow<'_, str>> {
    Some(UTF_8.decode(content).0).filter(|text| !text.contains('\0'))
}

fn missing(path: &str) -> Error {
    Error::new(ErrorCode::NotFound, format!("there is no file {path}"))
}
