//! Serves a certificate from files, and follows them.

use std::{path::PathBuf, sync::Arc, time::Duration};

use podshare_runtime::Check;

use crate::{certificate::Certificate, resolver::Resolver};

/// The files are polled: the kubelet updates a Secret volume by swapping a symlink, which a watch on a file would miss.
const PERIOD: Duration = Duration::from_secs(1);

pub struct Files {
    pub chain: PathBuf,
    pub key: PathBuf,
}

impl Files {
    pub fn load(&self) -> Result<Certificate, String> {
        let chain = format!("--tls-cert {}", self.chain.display());
        let key = format!("--tls-key {}", self.key.display());
        let read = |path, name: &str| std::fs::read(path).map_err(|error| format!("cannot use {name}: {error}"));
        Certificate::from_pem(&read(&self.chain, &chain)?, &read(&self.key, &key)?)
            .map_err(|error| format!("cannot use {chain} with {key}: {error}"))
    }

    /// Keeps the last good certificate while the files are unusable, as they are between two writes.
    pub async fn follow(self, resolver: Arc<Resolver>, check: Check) {
        let mut reported: Option<String> = None;
        loop {
            let problem = self.load().map(|certificate| resolver.set(&certificate)).err();
            if let Some(problem) = problem.as_ref().filter(|_| problem != reported) {
                tracing::warn!("{problem}; still serving the previous certificate");
            }
            reported = problem;
            if resolver.is_expired() {
                check.fail(format!("the certificate in {} has expired: renew it", self.chain.display()));
            } else {
                check.ok();
            }
            tokio::time::sleep(PERIOD).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, time::SystemTime};

    use super::*;

    #[test]
    fn files_load_as_people_save_them_and_a_bad_pair_says_why() {
        let issue = || Certificate::issue(&["a".into()].into(), SystemTime::now(), PERIOD).unwrap().0;
        let (one, other, folder) = (issue(), issue(), tempfile::tempdir().unwrap());
        let files = Files { chain: folder.path().join("tls.crt"), key: folder.path().join("tls.key") };
        let problem = || files.load().err().unwrap_or_default();
        assert!(problem().contains("tls.crt: No such file"));

        let from_windows = format!("\u{feff}{}", String::from_utf8_lossy(&one.chain_pem).replace('\n', "\r\n"));
        fs::write(&files.chain, from_windows).unwrap();
        fs::write(&files.key, "").unwrap();
        assert!(problem().ends_with("found no unencrypted PEM private key"));
        fs::write(&files.key, &other.key_pem).unwrap();
        assert!(problem().contains("the key does not fit the certificate"));
        fs::write(&files.key, &one.key_pem).unwrap();
        assert_eq!(files.load().unwrap().terms, one.terms);
    }
}
