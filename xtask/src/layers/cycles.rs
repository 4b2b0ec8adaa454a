//! Finds sibling modules that depend on each other, directly or by way of others.
//!
//! A module counts together with all that is inside it. It may use the modules around it, and they may use it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::resolve::Target;
use super::source::Crate;

type ModulePath = Vec<String>;

/// For each module, the siblings that it uses, and the first place where it does.
type Graph<'a> = BTreeMap<ModulePath, BTreeMap<ModulePath, &'a str>>;

/// The shortest cycle through each module that is in one, with the place of each step.
pub fn find(code: &Crate) -> Vec<String> {
    let graph = graph(code);
    let mut cycles = BTreeSet::new();
    for mut cycle in graph.keys().filter_map(|module| shortest_cycle(&graph, module)) {
        // Starting at its least module, a cycle reads the same from whichever module it was found.
        let least = (0..cycle.len()).min_by_key(|index| cycle[*index]).unwrap_or_default();
        cycle.rotate_left(least);
        cycles.insert(cycle);
    }
    cycles.iter().map(|cycle| describe(&graph, cycle)).collect()
}

fn graph(code: &Crate) -> Graph<'_> {
    let mut graph = Graph::new();
    for reference in code.references() {
        let Target::Module(to) = &reference.to else { continue };
        let Some(fork) = reference.from.iter().zip(to).position(|(from, to)| from != to) else { continue };
        let uses = graph.entry(reference.from[..=fork].to_vec()).or_default();
        uses.entry(to[..=fork].to_vec()).or_insert(reference.place);
    }
    graph
}

fn shortest_cycle<'a>(graph: &'a Graph, start: &'a ModulePath) -> Option<Vec<&'a ModulePath>> {
    let mut seen = BTreeSet::new();
    let mut routes = VecDeque::from([vec![start]]);
    while let Some(route) = routes.pop_front() {
        for next in graph.get(*route.last()?).into_iter().flat_map(BTreeMap::keys) {
            if next == start {
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([route.as_slice(), &[next]].concat());
            }
        }
    }
    None
}

fn describe(graph: &Graph, cycle: &[&ModulePath]) -> String {
    let steps = cycle.iter().zip(cycle.iter().cycle().skip(1));
    let steps = steps.map(|(from, to)| format!("{}: {} uses {}", graph[*from][*to], from.join("::"), to.join("::")));
    format!("a cycle of modules:\n  {}", Vec::from_iter(steps).join("\n  "))
}
