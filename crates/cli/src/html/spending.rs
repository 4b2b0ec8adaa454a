//! Where a run's money went: by step, and by model.

use std::collections::BTreeMap;

use maud::{Markup, html};
use muster_core::Usage;
use muster_core::text::{dollars, excerpt, tokens};
use muster_core::view::{Document, StepRow};

const BARS: usize = 6;

pub fn section(run: &Document) -> Markup {
    let usage = run.usage;
    let kinds = [
        ("input", usage.input),
        ("output", usage.output),
        ("cache reads", usage.cache_read),
        ("cache writes", usage.cache_write),
    ];
    let kinds: Vec<_> = kinds
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(kind, count)| format!("{} {kind}", tokens(*count)))
        .collect();
    html! {
        @if !kinds.is_empty() {
            section {
                h2 { "Where the money went" }
                div.columns {
                    (bars(run, "By label", |step| &step.label))
                    (bars(run, "By model", |step| step.model.as_deref().unwrap_or("no model")))
                }
                p.quiet { (usage.turns) " replies. Tokens: " (kinds.join(", ")) "." }
            }
        }
    }
}

/// The dearest groups of steps. Where no model has a price, tokens stand in for dollars.
fn bars(run: &Document, title: &str, group_of: fn(&StepRow) -> &str) -> Markup {
    let amount = |usage: &Usage| if run.usage.cost > 0.0 { usage.cost } else { usage.tokens() as f64 };
    let mut groups = BTreeMap::<&str, (usize, Usage)>::new();
    for step in run.all_steps().into_iter().filter(|step| amount(&step.own_usage()) > 0.0) {
        let (count, usage) = groups.entry(group_of(step)).or_default();
        *count += 1;
        *usage += step.own_usage();
    }
    let name = |group, count| if count > 1 { format!("{} × {count}", excerpt(group, 60)) } else { excerpt(group, 60) };
    let mut groups: Vec<_> = groups.into_iter().map(|(group, (count, usage))| (name(group, count), usage)).collect();
    groups.sort_by(|(_, a), (_, b)| amount(b).total_cmp(&amount(a)));
    if groups.len() > BARS {
        let rest = groups.split_off(BARS - 1);
        groups.push((format!("{} more", rest.len()), rest.into_iter().map(|(_, usage)| usage).sum()));
    }
    html! {
        div {
            h3 { (title) }
            @for (name, usage) in &groups {
                div.share {
                    span.name { (name) }
                    span.track { i.model style=(format!("width:{:.1}%", 100.0 * amount(usage) / amount(&run.usage))) {} }
                    span.number { @if run.usage.cost > 0.0 { (dollars(usage.cost)) } @else { (tokens(usage.tokens())) } }
                }
            }
        }
    }
}
