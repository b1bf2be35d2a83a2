//! Checks arguments against a schema, and tells the model what is wrong with them.

use std::fmt::Write;

use boon::{Compiler, ErrorKind, InstanceToken, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use super::cost::is_affordable;
use super::plain::is_plainly_valid;
use super::repair::for_validator;
use crate::clip;

/// The validator wants each schema to have an address. Nothing is loaded from it.
const ADDRESS: &str = "tool:///arguments";
const MOST_REPORT_BYTES: usize = 2000;
const LONGEST_PROBLEM: usize = 600;

pub fn validate(schema: &Value, arguments: &Value) -> Result<(), String> {
    if is_plainly_valid(schema, arguments) { Ok(()) } else { validate_fully(schema, arguments) }
}

/// The compiled schema is not kept, since thousands of tools may stay in memory.
#[inline(never)]
fn validate_fully(schema: &Value, arguments: &Value) -> Result<(), String> {
    let rules = for_validator(schema);
    if !is_affordable(&rules, arguments) {
        return Err("they are too large or too deeply nested to check against the tool's schema".into());
    }
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let unusable = |error| format!("the tool's schema cannot be used: {error}");
    compiler.add_resource(ADDRESS, rules).map_err(unusable)?;
    let compiled = compiler.compile(ADDRESS, &mut schemas).map_err(unusable)?;
    match schemas.validate(arguments, compiled) {
        Err(error) if is_real(&error) => {
            let mut report = String::new();
            describe(&error, &mut report);
            Err(report)
        }
        _ => Ok(()),
    }
}

/// The validator divides in binary, by which 19.99 is no multiple of 0.01.
fn is_real(error: &ValidationError<'_, '_>) -> bool {
    match &error.kind {
        ErrorKind::MultipleOf { got, want } if want.is_f64() => {
            let times = got.as_f64().unwrap_or_default() / want.as_f64().unwrap_or(1.0);
            (times - times.round()).abs() > times.abs() * 4.0 * f64::EPSILON
        }
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => error.causes.iter().all(is_real),
        _ if is_group(error) => error.causes.iter().any(is_real),
        _ => true,
    }
}

fn is_group(error: &ValidationError<'_, '_>) -> bool {
    let kind = &error.kind;
    !error.causes.is_empty()
        && matches!(
            kind,
            ErrorKind::Group | ErrorKind::Schema { .. } | ErrorKind::Reference { .. } | ErrorKind::AllOf
        )
}

fn describe(error: &ValidationError<'_, '_>, report: &mut String) {
    let (open, between, close) = match error.kind {
        ErrorKind::AnyOf | ErrorKind::OneOf(None) if !error.causes.is_empty() => ("either (", ") or (", ")"),
        _ if is_group(error) => ("", "; ", ""),
        _ => return report.push_str(&clip(&problem(error), LONGEST_PROBLEM)),
    };
    report.push_str(open);
    for (index, cause) in error.causes.iter().filter(|cause| is_real(cause)).enumerate() {
        report.push_str(if index == 0 { "" } else { between });
        if report.len() > MOST_REPORT_BYTES {
            report.push_str("and more");
            break;
        }
        describe(cause, report);
    }
    report.push_str(close);
}

fn problem(error: &ValidationError<'_, '_>) -> String {
    let mut path = "arguments".to_owned();
    for token in &error.instance_location.tokens {
        let _ = match token {
            InstanceToken::Prop(name) => write!(path, ".{name}"),
            InstanceToken::Item(index) => write!(path, "[{index}]"),
        };
    }
    let each = |names: &mut dyn Iterator<Item = &str>, verdict: &str| {
        let path = clip(&path, LONGEST_PROBLEM);
        names.take(20).map(|name| format!("{path}.{name} {verdict}")).collect::<Vec<_>>().join("; ")
    };
    match &error.kind {
        ErrorKind::Required { want } => each(&mut want.iter().copied(), "is required"),
        ErrorKind::AdditionalProperties { got } => {
            each(&mut got.iter().map(|name| &**name), "is not allowed")
        }
        ErrorKind::FalseSchema => format!("{path} is not allowed"),
        ErrorKind::Not => format!("{path} has a form that the schema's `not` rules out"),
        ErrorKind::OneOf(Some(_)) => format!("{path} fits more than one of the schema's `oneOf`"),
        ErrorKind::Enum { want } => format!("{path} must be one of {}", Value::from(want.as_slice())),
        ErrorKind::Const { want } => format!("{path} must be {want}"),
        ErrorKind::Type { want, .. } => {
            let names: Vec<_> = want.iter().map(|name| name.to_string()).collect();
            format!("{path} must be of type {}", names.join(" or "))
        }
        other => format!("{path}: {other}"),
    }
}
