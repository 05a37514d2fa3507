"""Prints what TensorFlow makes of a RunMetadata file, as JSON. Runs in TensorFlow's environment.

Usage: python read_run_metadata.py FILE
"""

import json
import sys
from pathlib import Path

from google.protobuf import json_format
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.client import timeline


def main() -> None:
    message = config_pb2.RunMetadata.FromString(Path(sys.argv[1]).read_bytes())
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        sys.exit("the file has fields that TensorFlow does not know")
    # First, because Timeline overwrites the message's thread ids.
    fields = json_format.MessageToDict(message, preserving_proto_field_name=True)
    chrome = timeline.Timeline(message.step_stats).generate_chrome_trace_format(show_memory=True)
    json.dump({"message": fields, "events": json.loads(chrome)["traceEvents"]}, sys.stdout)


if __name__ == "__main__":
    main()
