//! The external links and virtual datasets that a file and its original both have.

use std::collections::{BTreeSet, HashMap};
use std::iter;

use super::structure::Pairing;
use crate::hdf5::{File, Link, Node, Tree};
use crate::leads::Lead;

/// The leads of the objects in `tree`, each behind the original's. They name the same object, but
/// the copy's file may have another name.
pub fn leads(file: &File, tree: &Tree, pairing: &Pairing) -> BTreeSet<[Lead; 2]> {
    let mut found = BTreeSet::new();
    for node in &tree.nodes {
        for twin in pairing.originals(node) {
            found.extend(links(twin, node));
            // A dataset that can't be opened, or has other sources, is reported as such.
            let [old, new] =
                [Lead::of_sources(pairing.original, twin), Lead::of_sources(file, node)];
            if old.len() == new.len() {
                found.extend(iter::zip(old, new).map(<[Lead; 2]>::from));
            }
        }
    }
    found.retain(|[old, new]| old.object == new.object);
    found
}

fn links(old: &Node, new: &Node) -> Vec<[Lead; 2]> {
    let mut leads: HashMap<_, _> =
        old.links.iter().filter_map(|it| Some((&it.name, Lead::of_link(old, it)?))).collect();
    let pair = |link: &Link| Some([leads.remove(&link.name)?, Lead::of_link(new, link)?]);
    new.links.iter().filter_map(pair).collect()
}
