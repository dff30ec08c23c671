"""Translates between a family's own marks and the common ones, in which replies are stored and read."""

import contextlib
import json
import re

from thinktree.core.profiles import THINK, TOOL_CALL, Profile
from thinktree.core.tool_calls import read_call


def in_common_form(text: str, profile: Profile, *, may_call: bool) -> str:
    """A reply without the marks around its answer, and with its tool call as core/tool_calls.py reads one."""
    thought, reply = "", text
    if THINK.closing in text:
        end = text.index(THINK.closing) + len(THINK.closing)
        thought, reply = text[:end], text[end:]
    if thought and profile.answer and reply.lstrip().startswith(profile.answer.opening):
        reply = reply.lstrip().removeprefix(profile.answer.opening).rstrip().removesuffix(profile.answer.closing)
    if may_call and profile.tool_call != TOOL_CALL:
        bare = reply.lstrip().removeprefix(profile.tool_call.opening)  # decoding drops one that is a special token
        with contextlib.suppress(ValueError):
            call = read_call(re.sub(r"\A\s*\[", "", bare))  # of a list, the first
            reply = str(call) if call else reply
    return thought + reply


def in_own_form(text: str, profile: Profile) -> str:
    """An earlier turn, with its tool call as the model itself writes one."""
    call = None
    if profile.tool_call != TOOL_CALL:
        with contextlib.suppress(ValueError):
            call = read_call(text)
    if call is None:
        return text
    written = json.dumps([call._asdict()] if profile.lists_calls else call._asdict(), ensure_ascii=False)
    return profile.tool_call.opening + written + profile.tool_call.closing
