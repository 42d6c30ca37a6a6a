"""moto, which stands in for S3, DynamoDB and STS, on loopback."""

import os
import shutil
import subprocess
import uuid
from contextlib import contextmanager

from botocore.config import Config
from botocore.session import Session

from tests.support.peers import require
from tests.support.servers import free_port, wait_until

SECRET_KEY = "planted-aws-secret"


class Moto:
    def __init__(self, url):
        self.url = url
        self.env = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        session = Session()
        session.set_credentials("testing", SECRET_KEY)
        self.s3, self.dynamodb = (
            session.create_client(service, "us-east-1", endpoint_url=url, config=Config(proxies={}))
            for service in ("s3", "dynamodb")
        )

    def new_bucket(self):
        name = f"b{uuid.uuid4().hex}"
        self.s3.create_bucket(Bucket=name)
        return name

    def new_table(self):
        name = f"t{uuid.uuid4().hex}"
        self.dynamodb.create_table(
            TableName=name,
            KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        return name

    def keys(self, bucket):
        return [entry["Key"] for entry in self.s3.list_objects_v2(Bucket=bucket).get("Contents", [])]


@contextmanager
def moto_server(folder):
    program, port, log = require(shutil.which("moto_server"), "moto_server"), free_port(), folder / "moto.log"
    env = {
        "PATH": os.environ["PATH"],
        "AWS_EC2_METADATA_DISABLED": "true",
        "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
    }
    command = [program, "-H", "127.0.0.1", "-p", str(port)]
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:
        try:
            wait_until(lambda: "Running on" in log.read_text(), server, log)
            yield Moto(f"http://127.0.0.1:{port}")
        finally:
            server.kill()
