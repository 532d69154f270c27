"""Anthropic's Messages through Amazon Bedrock's InvokeModel."""

import base64
from collections.abc import Iterator

from niceeval.testing.wire import anthropic, bedrock
from niceeval.testing.wire.common import Completion

read, whole, error = anthropic.read, anthropic.whole, bedrock.error


def stream(completion: Completion) -> Iterator[bytes]:
    for frame in anthropic.stream(completion):
        data = frame.partition(b"data: ")[2].strip()
        yield bedrock.event("chunk", {"bytes": base64.b64encode(data).decode()})
