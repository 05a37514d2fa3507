"""Prints what TensorFlow makes of RunMetadata files. Runs in TensorFlow's environment.

Each line of input is a path, and is answered with a line of JSON.
"""

import json
import sys
from pathlib import Path

from google.protobuf import json_format
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.client import timeline


def read(path: str) -> dict:
    message = config_pb2.RunMetadata.FromString(Path(path).read_bytes())
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        return {"error": "the file has fields that TensorFlow does not know"}
    # First, because Timeline overwrites the message's thread ids.
    fields = json_format.MessageToDict(message, preserving_proto_field_name=True)
    chrome = timeline.Timeline(message.step_stats).generate_chrome_trace_format(show_memory=True)
    return {"message": fields, "events": json.loads(chrome)["traceEvents"]}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(read(line.removesuffix("\n"))), flush=True)
