"""OpenCode 2's messages in the shape of version 1's, so that one reader serves both."""

from collections.abc import Iterator

from lcm_tui.clients.sources.records import Record
from lcm_tui.dialects.fields import as_dict, as_dicts, as_text, prose_of

_MARKERS = ("idle", "agent-switched", "model-switched", "location-switched")


def is_version_2(message: Record) -> bool:
    return (
        as_text(message.get("id")).startswith("msg_")
        and "type" in message
        and "created" in as_dict(message.get("time"))
    )


def in_version_1(message: Record) -> Iterator[Record]:
    kind, times = message["type"], message["time"]
    info: Record = {name: message[name] for name in ("id", "time", "tokens", "cost", "finish") if name in message}
    info["modelID"] = as_dict(message.get("model")).get("id")
    if error := as_dict(message.get("error")):
        info["error"] = {"name": "MessageAbortedError" if error.get("type") == "aborted" else "Error"}
    if kind == "assistant":
        parts = [_part(part, is_whole="streamed" in times) for part in as_dicts(message.get("content"))]
        yield {"info": info | {"role": "assistant"}, "parts": parts}
    elif kind == "compaction":
        if message.get("status") != "running":
            info |= {"role": "assistant", "summary": True, "finish": "stop", "time": times | {"completed": True}}
            yield {
                "info": info | {"version": 2, "tail": as_dict(message.get("metadata")).get("keepID")},
                "parts": [{"type": "text", "text": message.get("summary")}],
            }
    elif kind in ("user", "synthetic", "system", "skill", "shell"):
        if kind != "shell" or message.get("status") != "running":
            yield {"info": info | {"role": "user"}, "parts": _request(message)}
    elif kind not in _MARKERS:
        yield {"info": info | {"role": f"{kind} message"}}


def _request(message: Record) -> list[Record]:
    text = message.get("text")
    if message["type"] == "shell":
        command, output = as_text(message.get("command")), as_text(as_dict(message.get("output")).get("output"))
        text = f"The following shell command was executed by the user:\n\nCommand:\n{command}\n\nOutput:\n{output}"
    return [{"type": "text", "text": text, "synthetic": message["type"] != "user"}, *_files(message.get("files"))]


def _part(part: Record, is_whole: bool) -> Record:
    if part.get("type") != "tool":
        return {"type": part.get("type"), "text": part.get("text"), "time": {"end": True} if is_whole else {}}
    state = as_dict(part.get("state"))
    content = as_dicts(state.get("content"))
    state = state | {
        "status": "pending" if state.get("status") == "streaming" else state.get("status"),
        "output": prose_of(content),
        "error": as_dict(state.get("error")).get("message"),
        "attachments": _files([each for each in content if each.get("type") == "file"]),
        "time": {"compacted": as_dict(part.get("time")).get("pruned")},
    }
    return {"type": "tool", "callID": part.get("id"), "tool": part.get("name"), "state": state}


def _files(files: object) -> list[Record]:
    return [
        {"type": "file", "mime": file.get("mime"), "filename": file.get("name"), "url": _address(file)}
        for file in as_dicts(files)
    ]


def _address(file: Record) -> object:
    return f"data:{file.get('mime')};base64,{file['data']}" if "data" in file else file.get("uri")
