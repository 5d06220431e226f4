//! The annotation `podshare.dev/require`: Shares that a Pod must not run without.

use std::{collections::BTreeMap, fmt};

use podshare_api::names;

use crate::{Found, NotWanted, Rule, Skip, Verdict, decide::Subject, rule::Standing};

/// Why a Pod would run without a Share that it requires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    /// No such Share targets the namespace.
    NoShare,
    /// Its copy is on its way.
    NotYet,
    /// The Pod asks for it, and also keeps it out.
    NotWanted(NotWanted),
    Skipped(Skip),
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoShare => f.write_str("it does not exist, or does not target this namespace"),
            Self::NotYet => f.write_str("its copy has not been written yet"),
            Self::NotWanted(why) => why.fmt(f),
            Self::Skipped(why) => why.fmt(f),
        }
    }
}

/// What the Pod lacks of the Shares that it or its namespace requires, by Share.
pub(crate) fn lacks<'r>(
    subject: &Subject<'_>,
    verdicts: &[(&'r Rule, Verdict)],
    find: &mut impl FnMut(&'r Rule, &str) -> Found,
) -> BTreeMap<String, Lack> {
    let verdict = |share: &str| verdicts.iter().find(|(rule, _)| rule.share == share);
    let left_out = |share: &str| match verdict(share).and_then(|(rule, _)| subject.wanted(rule).err()) {
        _ if subject.skips(share) => Some(NotWanted::SkipShares),
        why => why.filter(|why| matches!(why, NotWanted::PodSelector | NotWanted::SkipContainers)),
    };
    let mut lack = |share: &str| match (left_out(share), verdict(share)) {
        (Some(why), _) => Some(Lack::NotWanted(why)),
        (_, None) => Some(Lack::NoShare),
        (_, Some((_, Verdict::Skipped { why, .. }))) => Some(Lack::Skipped(why.clone())),
        (_, Some((_, Verdict::NotWanted(NotWanted::Registries)))) => None,
        (_, Some((rule, _))) => match rule.standing(subject.namespace, find(rule, &rule.copy_name)) {
            Standing::Coming => Some(Lack::NotYet),
            standing => Skip::of(standing, None).map(Lack::Skipped),
        },
    };
    let of_pod = subject.pod.annotation(names::REQUIRE).unwrap_or_default();
    let of_namespace = subject.namespace.required_shares();
    let required = names::listed(&of_pod).chain(of_namespace.filter(|share| left_out(share).is_none()));
    required.filter_map(|share| Some((share.to_owned(), lack(share)?))).collect()
}
