//! Packs local programs into container images, with no engine and no base image.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::tools::sha256;
use crate::{Tools, Workdir, output};

/// An image of one layer.
pub struct Image {
    /// Pairs of a path on this machine and a path in the image.
    files: Vec<(PathBuf, PathBuf)>,
    config: Value,
}

impl Image {
    /// Adds a program from `PATH` as `/NAME`, and the libraries that it needs.
    pub fn with(mut self, name: &str) -> Result<Self> {
        let program = Tools::on_path().path(name)?;
        let libraries = output(Command::new("ldd").arg(&program))?;
        let libraries = libraries.split_whitespace().filter(|word| word.starts_with('/'));
        self.files.extend(libraries.map(|path| (path.into(), path.into())));
        self.files.push((program, format!("/{name}").into()));
        Ok(self)
    }

    /// A static busybox that runs a shell script.
    pub fn shell(script: &str) -> Result<Self> {
        let files = vec![(Tools::on_path().path("busybox")?, "/busybox".into())];
        Ok(Self { files, config: json!({"Entrypoint": ["/busybox", "sh", "-c", script]}) })
    }

    /// Writes the archive that `docker save` would.
    pub(super) fn save(&self, workdir: &Workdir, name: &str) -> Result<PathBuf> {
        let layer = pack(workdir, &self.files)?;
        let config = json!({
            "os": "linux",
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer)?)]},
        });
        let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
        let json = |name: &str, value: Value| anyhow::Ok((workdir.write(name, value.to_string())?, name.into()));
        pack(workdir, &[(layer, "layer.tar".into()), json("config.json", config)?, json("manifest.json", manifest)?])
    }
}

fn pack(workdir: &Workdir, files: &[(PathBuf, PathBuf)]) -> Result<PathBuf> {
    let path = workdir.fresh("archive.tar");
    let mut archive = tar::Builder::new(File::create(&path)?);
    // Files belong to root and can be read by all, whatever the umask was.
    archive.mode(tar::HeaderMode::Deterministic);
    archive.sparse(false);
    for (source, target) in files {
        archive.append_path_with_name(source, target.strip_prefix("/").unwrap_or(target))?;
    }
    archive.finish()?;
    Ok(path)
}
