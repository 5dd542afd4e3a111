"""The Python end of Dlt::Bucket: MinIO, boto3 to write to it, and a proxy to read it through."""

import contextlib
import json
import os
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import boto3
from botocore.config import Config
from bucket_proxy import Proxy
from calls import serve, to_bytes

KEYS = {"aws_access_key_id": "tester", "aws_secret_access_key": "tester-secret"}
BUCKET = "lake"
START_SECONDS = 180


class Bucket:
    def start(self, folder, port, certificate):
        """Return the proxy's ports, without and with TLS."""
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        self.endpoint = f"http://127.0.0.1:{port}"
        self.start_minio(folder, port)
        self.s3 = self.client("s3")
        self.s3.create_bucket(Bucket=BUCKET)
        self.proxy = Proxy(port)
        return [self.proxy.listen(), self.proxy.listen(certificate)]

    def start_minio(self, folder, port):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "MINIO_ROOT_USER": KEYS["aws_access_key_id"],
            "MINIO_ROOT_PASSWORD": KEYS["aws_secret_access_key"],
            "MINIO_SITE_REGION": "eu-west-1",
            "MINIO_DOMAIN": "localhost",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = ["setpriv", "--pdeathsig=KILL", os.environ["DLT_MINIO"], "server", "--quiet"]
        command += ["--address", f"127.0.0.1:{port}", f"{folder}/data"]
        self.minio = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=2)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + START_SECONDS
        while self.minio.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), direct.open(f"{self.endpoint}/minio/health/cluster"):
                return
            time.sleep(0.1)
        raise RuntimeError("MinIO did not start")

    def stop(self):
        self.minio.kill()
        self.minio.wait()

    def client(self, service):
        config = Config(proxies={}, retries={"max_attempts": 10})
        return boto3.client(service, endpoint_url=self.endpoint, region_name="eu-west-1", config=config, **KEYS)

    def put(self, objects, standin=False):
        def put_one(key):
            self.s3.put_object(Bucket=BUCKET, Key=key, Body=to_bytes(objects[key]))

        if standin:
            for key in sorted(objects):
                self.proxy.standin.put(key, to_bytes(objects[key]))
        else:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(put_one, objects))

    def put_in_parts(self, key, body):
        place = {"Bucket": BUCKET, "Key": key}
        place["UploadId"] = self.s3.create_multipart_upload(**place)["UploadId"]
        part = self.s3.upload_part(**place, PartNumber=1, Body=to_bytes(body))
        self.s3.complete_multipart_upload(**place, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]})

    def upload(self, key, file):
        self.s3.upload_file(file, BUCKET, key)

    def copy(self, source, key):
        self.s3.copy_object(Bucket=BUCKET, Key=key, CopySource={"Bucket": BUCKET, "Key": source})

    def remove(self, key):
        self.s3.delete_object(Bucket=BUCKET, Key=key)

    def make_public(self):
        statement = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": ["s3:ListBucket", "s3:GetObject"],
            "Resource": [f"arn:aws:s3:::{BUCKET}", f"arn:aws:s3:::{BUCKET}/*"],
        }
        self.s3.put_bucket_policy(Bucket=BUCKET, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}))

    def session(self):
        keys = self.client("sts").assume_role(RoleArn="arn:aws:iam::0:role/any", RoleSessionName="test")["Credentials"]
        return [keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]]

    def inject(self, faults):
        for fault in faults:
            if "first" in fault:
                fault["first"] = lambda call=fault["first"]: getattr(self, call[0])(*call[1:])
        self.proxy.faults = faults

    def slow_down(self, seconds, one_at_a_time):
        self.proxy.delay = seconds
        self.proxy.turn = threading.Lock() if one_at_a_time else contextlib.nullcontext()

    def requests(self):
        with self.proxy.lock:
            requests, self.proxy.requests = self.proxy.requests, []
        return requests


serve(Bucket())
