//! The annotation `podshare.dev/require`: Shares that a Pod must not run without.

use std::collections::BTreeMap;

use podshare_api::names;

use crate::{Found, Lack, NotWanted, Rule, Verdict, rule::Standing, subject::Subject};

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
            standing => standing.skip(None).map(Lack::Skipped),
        },
    };
    let of_pod = subject.pod.annotation(names::REQUIRE).unwrap_or_default();
    let of_namespace = subject.namespace.required_shares();
    let required = names::listed(&of_pod).chain(of_namespace.filter(|share| left_out(share).is_none()));
    required.filter_map(|share| Some((share.to_owned(), lack(share)?))).collect()
}
