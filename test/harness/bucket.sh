# MinIO and an outside client for it, for the tests and benchmarks that use Dlt::Bucket.

# Whether any of the given Perl programs needs them.
uses_bucket() {
	(($# > 0)) && grep -q '^use Dlt::Bucket' "$@"
}

# Export DLT_MINIO and DLT_PYTHON.  Debian has no S3 server.
need_bucket() {
	if ! need_conda minio minio-server; then
		say "warning: there is no S3 server; what needs a bucket will skip"
		return 0
	fi
	need_packages openssl
	need_python_clients
	export DLT_MINIO=$cache/conda/minio/bin/minio
}
