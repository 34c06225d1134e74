//! Tells the types of a query's columns and parameters from its text. Drivers need them before it
//! runs, and SQLite knows a type only once it has a value.

use std::cell::Cell;

use super::functions::{Returns, returns};
use super::views::column_type;
use crate::sql::syntax::{Cursor, Kind, Token};
use crate::sql::value::Type;

const MAX_DEPTH: usize = 40;
/// The tokens that may be looked at; what is left then is `Unknown`.
const MAX_WORK: usize = 2_000_000;

const COMPARISONS: [&str; 11] = ["=", "==", "<>", "!=", "<", "<=", ">", ">=", "BETWEEN", "IN", "IS"];
const LOGIC: [&str; 6] = ["AND", "OR", "NOT", "LIKE", "GLOB", "EXISTS"];
const ARITHMETIC: [&str; 10] = ["+", "-", "*", "/", "%", "&", "|", "<<", ">>", "~"];
const LIST_ENDS: [&str; 10] =
    ["FROM", "WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "UNION", "INTERSECT", "EXCEPT"];

/// The number, the likely type and the offset of each use of a parameter.
pub fn parameter_types(tokens: &[Token]) -> Vec<(usize, Type, usize)> {
    let uses = tokens.iter().enumerate().filter_map(|(index, token)| {
        let Kind::Parameter(number) = token.kind else { return None };
        let (before, after) = (tokens.get(..index)?, tokens.get(index + 1..)?);
        Some((number, type_between(before, after).unwrap_or(Type::Unknown), token.span.start))
    });
    uses.collect()
}

/// That of its cast, or else of what it is compared with.
fn type_between(before: &[Token], after: &[Token]) -> Option<Type> {
    let mut ahead = Cursor::new(after, true);
    if let Some(kind) = ahead.eat_any(&["::", "AS"]).and_then(|_| ahead.type_name().ok()) {
        return Some(kind);
    }
    let is_operator = |token: &Token| token.is_any(&COMPARISONS) || token.is_any(&ARITHMETIC);
    let named = |token: &Token| match token.name()? {
        _ if token.is_any(&["LIMIT", "OFFSET", "FIRST", "NEXT"]) => Some(Type::Integer),
        name => column_type(name).or_else(|| match returns(name)? {
            Returns::Always(kind) if !token.is_any(&LOGIC) => Some(kind),
            _ => None,
        }),
    };
    let mut behind = before.iter().rev().take(200).peekable();
    let from_behind = behind.peek().is_some_and(|last| !last.is_any(&["WHERE", "OR", "ON", "SELECT"]))
        && !after.first().is_some_and(|next| next.is_any(&COMPARISONS));
    if from_behind {
        let is_link =
            |token: &&Token| token.name().is_none() || token.is_any(&["AND", "NOT", "IN", "BETWEEN"]);
        let skipped: Vec<&Token> = std::iter::from_fn(|| behind.next_if(is_link)).collect();
        let operand = behind.next()?;
        let is_compared = skipped.is_empty() || skipped.into_iter().any(is_operator);
        return named(operand).filter(|_| is_compared);
    }
    after.first().filter(|next| is_operator(next))?;
    after.iter().skip(1).take(3).find_map(named)
}

/// The type of each of the `names` that the query returns.
pub fn column_types(tokens: &[Token], parameters: &[Type], names: &[&str]) -> Vec<Type> {
    let inference = Inference { tokens, parameters, work_left: Cell::new(MAX_WORK) };
    let items = inference.select_list(tokens);
    let is_star = |item: &&[Token]| item.last().is_some_and(|last| last.is("*"));
    let (first_star, last_star) = (items.iter().position(is_star), items.iter().rposition(is_star));
    let type_of = |(index, name): (usize, &&str)| {
        let from_end = (index + items.len()).checked_sub(names.len()).filter(|&item| Some(item) > last_star);
        let item = if first_star.is_none_or(|star| index < star) { Some(index) } else { from_end };
        match item.and_then(|item| items.get(item)) {
            Some(item) => inference.expression(without_alias(item).0, 0),
            None => inference.named(name, 0),
        }
    };
    names.iter().enumerate().map(type_of).collect()
}

struct Inference<'a> {
    tokens: &'a [Token],
    parameters: &'a [Type],
    work_left: Cell<usize>,
}

impl<'a> Inference<'a> {
    /// Splits at the `separators` that are in no parenthesis and no `CASE`.
    fn split(&self, tokens: &'a [Token], separators: &[&str]) -> Vec<&'a [Token]> {
        let Some(work_left) = self.work_left.get().checked_sub(tokens.len() + 1) else { return Vec::new() };
        self.work_left.set(work_left);
        let mut depth = 0;
        let is_separator = |token: &Token| {
            depth += i32::from(token.is_any(&["(", "CASE"])) - i32::from(token.is_any(&[")", "END"]));
            depth == 0 && token.is_any(separators)
        };
        tokens.split(is_separator).collect()
    }

    /// The items of the first `SELECT` that is in no parenthesis.
    fn select_list(&self, query: &'a [Token]) -> Vec<&'a [Token]> {
        let Some(mut rest) = self.split(query, &["SELECT"]).get(1).copied() else { return Vec::new() };
        if rest.first().is_some_and(|first| first.is_any(&["DISTINCT", "ALL"])) {
            rest.split_off_first();
        }
        self.split(rest, &LIST_ENDS).first().map_or_else(Vec::new, |list| self.split(list, &[","]))
    }

    fn expression(&self, tokens: &'a [Token], depth: usize) -> Type {
        let has = |operators: &[&str]| self.split(tokens, operators).len() > 1;
        if depth > MAX_DEPTH {
            Type::Unknown
        } else if has(&COMPARISONS) || has(&LOGIC) {
            Type::Boolean
        } else if has(&["||"]) {
            Type::Text
        } else if has(&ARITHMETIC) {
            let operands = self.split(tokens, &ARITHMETIC).into_iter().filter(|operand| !operand.is_empty());
            match self.shared(operands, depth) {
                kind @ (Type::Integer | Type::Float) => kind,
                _ => Type::Unknown,
            }
        } else {
            self.operand(tokens, depth + 1).unwrap_or(Type::Unknown)
        }
    }

    fn operand(&self, tokens: &'a [Token], depth: usize) -> Option<Type> {
        let (first, rest) = tokens.split_first()?;
        Some(match &first.kind {
            Kind::Number(digits) if digits.parse::<i64>().is_ok() => Type::Integer,
            Kind::Number(_) => Type::Float,
            Kind::Text(_) => Type::Text,
            Kind::Parameter(number) => *self.parameters.get(number - 1)?,
            _ if first.is_any(&["TRUE", "FALSE"]) => Type::Boolean,
            _ if first.is("DISTINCT") => self.expression(rest, depth),
            _ if first.is("(") => {
                let inner = rest.split_last()?.1;
                self.expression(
                    self.select_list(inner).first().map_or(inner, |item| without_alias(item).0),
                    depth,
                )
            }
            _ if first.is("CASE") => {
                let branches = self.split(rest.split_last()?.1, &["THEN", "ELSE"]).into_iter().skip(1);
                self.shared(
                    branches.filter_map(|branch| self.split(branch, &["WHEN"]).first().copied()),
                    depth,
                )
            }
            _ if rest.first().is_some_and(|next| next.is("(")) => {
                let call = *self.split(rest, &["OVER", "FILTER"]).first()?;
                let arguments = self.split(call.get(1..call.len().checked_sub(1)?)?, &[","]).into_iter();
                match returns(first.name()?)? {
                    Returns::Always(kind) => kind,
                    Returns::FirstArgument => match self.shared(arguments.take(1), depth) {
                        Type::Boolean if first.is("SUM") => Type::Integer,
                        kind => kind,
                    },
                    Returns::Shared(skipped) => self.shared(arguments.skip(skipped), depth),
                }
            }
            _ => self.named(tokens.last()?.name()?, depth),
        })
    }

    fn shared(&self, expressions: impl Iterator<Item = &'a [Token]>, depth: usize) -> Type {
        let known = expressions.filter(|expression| !matches!(expression, [only] if only.is("NULL")));
        let unite = |a, b| match (a, b) {
            _ if a == b => a,
            (Type::Integer, Type::Float) | (Type::Float, Type::Integer) => Type::Float,
            _ => Type::Unknown,
        };
        known.map(|expression| self.expression(expression, depth + 1)).reduce(unite).unwrap_or(Type::Unknown)
    }

    /// The type of a view's column, or of what a subquery gives that name.
    fn named(&self, name: &str, depth: usize) -> Type {
        column_type(name).unwrap_or_else(|| {
            let subqueries = self.tokens.iter().enumerate().skip(1).filter(|(_, token)| token.is("SELECT"));
            let items = subqueries.flat_map(|(start, _)| self.select_list(self.until_closed(start)));
            let mut items = items.map(without_alias);
            let defined =
                items.find(|(_, alias)| alias.is_some_and(|alias| alias.eq_ignore_ascii_case(name)));
            defined.map_or(Type::Unknown, |(expression, _)| self.expression(expression, depth + 1))
        })
    }

    fn until_closed(&self, start: usize) -> &'a [Token] {
        let rest =
            self.tokens.get(start..).filter(|_| self.work_left.get() > self.tokens.len()).unwrap_or_default();
        let mut depth = 0;
        let is_outside = |token: &Token| {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            depth < 0
        };
        rest.split(is_outside).next().unwrap_or_default()
    }
}

fn without_alias(item: &[Token]) -> (&[Token], Option<&str>) {
    match item {
        [expression @ .., keyword, alias] if keyword.is("AS") => (expression, alias.name()),
        [.., before, alias]
            if alias.name().is_some() && !alias.is_any(&["END", "NULL"]) && ends_operand(before) =>
        {
            (item.split_last().map_or(item, |(_, expression)| expression), alias.name())
        }
        _ => (item, None),
    }
}

fn ends_operand(token: &Token) -> bool {
    let is_operator =
        matches!(token.kind, Kind::Symbol(_)) || token.is_any(&LOGIC) || token.is_any(&COMPARISONS);
    token.is(")") || !is_operator
}
