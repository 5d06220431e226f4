//! What becomes of a new Pod in a [`World`].

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::{Namespace, ObjectRef, Share};
use podshare_inject::{Additions, Found, Pod, Rule, ShareRules, Verdict};
use podshare_plan::account::{Account, Wanted};
use serde_json::Value;

use super::{World, workload};

/// A Pod after admission.
pub struct Admission {
    pub pod: Value,
    /// As in the [`Outcome`](podshare_inject::Outcome).
    pub additions: Additions,
    pub hidden: Additions,
    /// One for each Share that targets its namespace, in their order.
    pub verdicts: Vec<(Rule, Verdict)>,
    /// Why the webhook would refuse it.
    pub refusal: Option<String>,
}

impl World {
    /// The Shares that target a namespace, each with its rule there.
    fn rules<'a>(&self, shares: &'a [Share], namespace: &Namespace) -> impl Iterator<Item = (&'a Share, Rule)> {
        let living = shares.iter().filter(|share| share.metadata.deletion_timestamp.is_none());
        let targeting = living.filter(|share| share.spec.targets.selects(namespace, &self.scope));
        targeting.map(|share| (share, Rule::clone(ShareRules::new(share).get(namespace))))
    }

    /// A new Pod as it comes to the webhook, once these Shares have their entries in its account.
    pub fn inherit(
        &self,
        shares: &[Share],
        namespace: &Namespace,
        pod: Value,
        account: Option<&ServiceAccount>,
    ) -> Value {
        let mut account = account.cloned().map(Account::from).unwrap_or_default();
        account.name = workload::account_of(&pod).into();
        workload::with_pull_secrets(pod, &self.account_after(shares, namespace, account))
    }

    /// An account with the entries of those Shares that target its namespace.
    pub fn account_after(&self, shares: &[Share], namespace: &Namespace, mut account: Account) -> Account {
        for (share, rule) in self.rules(shares, namespace) {
            let has_copy = matches!(self.find(&rule, &namespace.name, &rule.copy_name), Found::Copy(_))
                || rule.sources.iter().any(|source| *source.namespace == *namespace.name);
            account = account.after(&rule.share, Some(Wanted { spec: &share.spec, name: &rule.copy_name, has_copy }));
        }
        account
    }

    /// What the webhook makes of a new Pod with this account, given that injection is on for its namespace.
    pub fn admit(
        &self,
        shares: &[Share],
        namespace: &Namespace,
        mut pod: Value,
        account: Option<&ServiceAccount>,
    ) -> Result<Admission> {
        let mut rules: Vec<_> = self.rules(shares, namespace).map(|(_, rule)| rule).collect();
        rules.sort_by(|a, b| a.order().cmp(&b.order()));
        let text = pod.to_string();
        let mut parsed: Pod = serde_json::from_str(&text)?;
        let of_account = account.and_then(|account| account.automount_service_account_token);
        parsed.expects_token = pod["spec"]["automountServiceAccountToken"].as_bool().or(of_account) != Some(false);
        let find = |rule: &Rule, name: &str| self.find(rule, &namespace.name, name);
        let lacks_key = |rule: &Rule, key: &str| {
            let copy = self.objects.get(&ObjectRef::new(rule.kind, &namespace.name, &rule.copy_name));
            copy.as_ref().and_then(|copy| copy.managed_keys()).is_some_and(|keys| !keys.contains(key))
        };
        let outcome = podshare_inject::inject(&parsed, namespace, &rules, &self.skip_containers, find, lacks_key);
        json_patch::patch(&mut pod, &outcome.patch)?;
        let refusal = outcome.refusal();
        let verdicts = outcome.verdicts.into_iter().map(|(rule, it)| (rule.clone(), it)).collect();
        Ok(Admission { pod, additions: outcome.additions, hidden: outcome.hidden, verdicts, refusal })
    }

    /// What stands under a name, as the webhook sees it.
    pub fn find(&self, rule: &Rule, namespace: &str, name: &str) -> Found {
        let annotations =
            |name| Some(self.objects.get(&ObjectRef::new(rule.kind, namespace, name))?.metadata.annotations);
        match annotations(name) {
            Some(annotations) => rule.judge(namespace, name, annotations.as_ref()),
            None if name == rule.copy_name && self.assumed.contains(&rule.share) => Found::Copy(None),
            None => rule.judge_missing(namespace, name, annotations(&rule.copy_name).flatten().as_ref()),
        }
    }
}
