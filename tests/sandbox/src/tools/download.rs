//! Downloads the projects' official Linux releases, and checks each against its published checksum.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write, stderr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::versions::{ETCD, HELM, KUSTOMIZE};

/// One program, as its makers publish it: bare, or inside a `.tar.gz`.
struct Release {
    program: &'static str,
    url: String,
    checksums: String,
}

/// Puts the programs in `folder`.
pub(super) fn install(folder: &Path, kubernetes: &str) -> Result<()> {
    let architecture = match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        (os, cpu) => bail!("kube-apiserver has no release for {os} on {cpu}: set KUBEBUILDER_ASSETS to your own build"),
    };
    let downloader = Downloader { curl_flags: &["--proto", "=https", "--retry", "3"], folder };
    releases(kubernetes, architecture).iter().try_for_each(|release| {
        writeln!(stderr(), "{}", release.url)?;
        downloader.install(release)
    })
}

fn releases(kubernetes: &str, architecture: &str) -> Vec<Release> {
    let bare = |program| {
        let url = format!("https://dl.k8s.io/release/v{kubernetes}/bin/linux/{architecture}/{program}");
        Release { program, checksums: format!("{url}.sha256"), url }
    };
    let packed = |program, folder: &str, archive: &str, checksums: &str| Release {
        program,
        url: format!("{folder}/{archive}"),
        checksums: format!("{folder}/{checksums}"),
    };
    let etcd = format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD}");
    let kustomize = format!("https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv{KUSTOMIZE}");
    let helm = format!("helm-v{HELM}-linux-{architecture}.tar.gz");
    let mut all = vec![
        packed("etcd", &etcd, &format!("etcd-v{ETCD}-linux-{architecture}.tar.gz"), "SHA256SUMS"),
        packed(
            "kustomize",
            &kustomize,
            &format!("kustomize_v{KUSTOMIZE}_linux_{architecture}.tar.gz"),
            "checksums.txt",
        ),
        packed("helm", "https://get.helm.sh", &helm, &format!("{helm}.sha256sum")),
    ];
    all.extend(["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"].map(bare));
    all
}

/// Downloads with curl, which knows the user's proxies and certificates, and draws the progress bar.
struct Downloader<'a> {
    curl_flags: &'a [&'a str],
    folder: &'a Path,
}

impl Downloader<'_> {
    fn install(&self, release: &Release) -> Result<()> {
        fs::create_dir_all(self.folder)?;
        let scratch = tempfile::tempdir_in(self.folder)?;
        let (checksums, download) = (scratch.path().join("checksums"), scratch.path().join("download"));
        self.fetch(&release.checksums, &checksums, "--silent")?;
        let name = release.url.rsplit('/').next().unwrap_or_default();
        let listing = fs::read_to_string(checksums)?;
        let wanted = checksum(&listing, name).with_context(|| format!("{} does not list {name}", release.checksums))?;
        self.fetch(&release.url, &download, "--progress-bar")?;
        let found = sha256(&download)?;
        ensure!(found == wanted, "{} has the checksum {found}, but {wanted} is published: try again", release.url);
        self.unpack(release, File::open(download)?).with_context(|| format!("cannot unpack {}", release.url))
    }

    fn fetch(&self, url: &str, to: &Path, display: &str) -> Result<()> {
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--location", "--show-error", "--connect-timeout", "30", "--speed-time", "60", display]);
        let status = curl.args(self.curl_flags).arg("--output").arg(to).arg(url).status();
        ensure!(status.context("cannot run curl: install it, or micromamba")?.success(), "cannot download {url}");
        Ok(())
    }

    fn unpack(&self, release: &Release, mut download: File) -> Result<()> {
        let save = |content: &mut dyn io::Read| -> Result<()> {
            let mut file = File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o755)
                .open(self.folder.join(release.program))?;
            io::copy(content, &mut file)?;
            Ok(())
        };
        if !release.url.ends_with(".tar.gz") {
            return save(&mut download);
        }
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(download)).entries()? {
            let mut entry = entry?;
            if entry.header().entry_type().is_file() && entry.path()?.ends_with(release.program) {
                return save(&mut entry);
            }
        }
        bail!("it holds no {}", release.program)
    }
}

/// Reads a lone checksum, or the one for `name` in the output of `sha256sum`.
fn checksum<'a>(listing: &'a str, name: &str) -> Option<&'a str> {
    listing.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next().filter(|sum| sum.len() == 64)?;
        words.next().is_none_or(|file| file.rsplit(['*', '/']).next() == Some(name)).then_some(sum)
    })
}

/// A file's SHA-256, in hexadecimal.
pub(crate) fn sha256(path: &Path) -> Result<String> {
    let (mut reader, mut hasher) = (BufReader::new(File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Arc;

    use axum::http::{StatusCode, Uri};

    use super::*;
    use crate::output;

    type Files = HashMap<String, Vec<u8>>;

    fn path_of(url: &str) -> String {
        url.trim_start_matches("https:/").to_owned()
    }

    /// What the projects publish, with a script that prints its name in place of each program.
    fn published() -> Files {
        let mut files = Files::new();
        for Release { program, url, checksums } in releases("1.34.3", "amd64") {
            let script = format!("#!/bin/sh\necho {program}\n").into_bytes();
            let packed = url.ends_with(".tar.gz");
            let content = if packed { archive(&[("README", b"text"), (program, &script)]) } else { script };
            let (sum, name) = (sum_of(&content), url.rsplit('/').next().unwrap());
            let listing = if packed { format!("{}  other.zip\n{sum}  {name}\n", "0".repeat(64)) } else { sum };
            files.extend([(path_of(&url), content), (path_of(&checksums), listing.into_bytes())]);
        }
        files
    }

    fn sum_of(content: &[u8]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, content).unwrap();
        output(Command::new("sha256sum").arg(file.path())).unwrap()[..64].to_owned()
    }

    fn archive(members: &[(&str, &[u8])]) -> Vec<u8> {
        let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (name, content) in members {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            builder.append_data(&mut header, format!("linux-amd64/{name}"), *content).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap()
    }

    /// Installs every release from a loopback server that holds `files`.
    fn install_from(files: Files, folder: &Path) -> Result<()> {
        let runtime = tokio::runtime::Runtime::new()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let (address, files) = (listener.local_addr()?, Arc::new(files));
        let serve = move |uri: Uri| std::future::ready(files.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND));
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        let downloader = Downloader { curl_flags: &["--noproxy", "*", "--silent"], folder };
        let local = |url: &str| format!("http://{address}{}", path_of(url));
        releases("1.34.3", "amd64").iter().try_for_each(|release| {
            downloader.install(&Release { url: local(&release.url), checksums: local(&release.checksums), ..*release })
        })
    }

    /// The error after `damage` to etcd's archive and checksums, which must leave nothing installed.
    fn failure(damage: impl FnOnce(&mut Files, String, String)) -> String {
        let (mut files, folder) = (published(), tempfile::tempdir().unwrap());
        let etcd = &releases("1.34.3", "amd64")[0];
        damage(&mut files, path_of(&etcd.url), path_of(&etcd.checksums));
        let error = install_from(files, folder.path()).unwrap_err();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        format!("{error:#}")
    }

    #[test]
    fn installs_every_program_ready_to_run() {
        let folder = tempfile::tempdir().unwrap();
        install_from(published(), folder.path()).unwrap();
        for program in super::super::PROGRAMS {
            let path = folder.path().join(program);
            assert_eq!(
                fs::metadata(&path).map(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o100).unwrap(),
                0o100
            );
            assert_eq!(output(Command::new("/bin/sh").arg(path)).unwrap().trim(), program);
        }
    }

    #[test]
    fn refuses_a_download_that_differs_from_its_checksum() {
        let error = failure(|files, archive, _| files.get_mut(&archive).unwrap().truncate(40));
        assert!(error.contains("linux-amd64.tar.gz has the checksum"), "{error}");
    }

    #[test]
    fn refuses_a_download_that_has_no_checksum() {
        let error = failure(|files, _, checksums| drop(files.insert(checksums, b"<html>Sign in</html>".into())));
        assert!(error.contains("SHA256SUMS does not list etcd-"), "{error}");
    }

    #[test]
    fn names_a_missing_file() {
        let error = failure(|files, archive, _| drop(files.remove(&archive)));
        assert!(error.starts_with("cannot download http://") && error.ends_with(".tar.gz"), "{error}");
    }

    #[test]
    fn names_a_program_that_its_archive_lacks() {
        let error = failure(|files, path, checksums| {
            let content = archive(&[("etcdctl", b"")]);
            files.extend([(checksums, sum_of(&content).into_bytes()), (path, content)]);
        });
        assert!(error.ends_with("it holds no etcd"), "{error}");
    }
}
