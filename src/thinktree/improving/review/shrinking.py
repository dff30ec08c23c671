"""Takes back the parts of a passing change that do not matter.

That the check still passes is not enough, since a fix may have a half that no test reaches. A piece goes only if

- it means nothing, as a comment or a quote does; or
- it is in a definition whose whole change has nothing to do with the rest; or
- it deletes lines without which replayed calls crash, and that change no other call; or
- replays ran its lines, it moves no bound, and without it every replayed call comes out the same.
"""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator

from thinktree.improving.measure.baseline import Stopped
from thinktree.improving.review.behaviour import Behaviour, Replayer
from thinktree.improving.review.meaning import keeps_the_unseen, lines_to_run, meaning
from thinktree.improving.review.pieces import Group, Piece, Pieces, grouped
from thinktree.improving.source import files, languages, python
from thinktree.improving.source.files import Version

REPLAYS, REPLAY_SECONDS = 24, 40  # at most, in all
READING = 3 * 10**5  # lines that may be parsed in the search for pieces that mean nothing
MOST_PIECES = 2_000  # a larger change is left as it is

_WORD = re.compile(r"[^\W\d]\w*")
_COMMON = {*python.KNOWN_WORDS, "self", "this", "const", "let", "var", "function", "func", "null", "nil", "mut"}


class Shrinker:
    def __init__(
        self, start: Version, version: Version, passes: Callable[[Version], Awaitable[bool]], replayer: Replayer
    ) -> None:
        """`passes` runs the check, and raises `Stopped` once it may run no more."""
        self._start, self._whole, self._passes, self._replayer = start, version, passes, replayer
        self._pieces = Pieces(start, version)
        self._kept = frozenset(self._pieces.all)
        self._replays: dict[Group, Behaviour] = {}
        self._reading = READING
        self.left_out: list[str] = []  # the definitions whose change went as unrelated

    async def shrunk(self) -> Version:
        """As far as it came within its limits."""
        if len(self._kept) > MOST_PIECES:
            return self._whole
        with contextlib.suppress(Stopped, RecursionError):  # code may be nested too deeply to compare
            await self._undress()
            await self._drop_unrelated()
            await self._restore_guards()
            await self._drop_replayed()
            await self._drop_unrelated()  # such as an import that is no longer used
        return self._pieces.version(self._kept)

    async def _undress(self) -> None:
        """All at once, unless the check cares for such things, as a linter does."""
        kept = self._kept
        dressing = [piece for piece in self._pieces.all if piece.is_dressing]
        others = [piece for piece in self._pieces.all if not piece.is_dressing]
        groups = [*grouped(dressing, _file), *grouped(kept, _hunk), *grouped(others, _row), *grouped(dressing, _itself)]
        groups += grouped([piece for piece in others if (piece.old + piece.new).strip()], _itself)
        for group in groups:
            await asyncio.sleep(0)  # so that Ctrl-C is heard
            if group & kept and self._means_the_same(kept, kept - group, next(iter(group)).path):
                kept -= group
        if not await self._keep_if_it_passes(kept):
            for group in grouped(self._kept - kept, _hunk):
                await self._keep_if_it_passes(self._kept - group)

    def _means_the_same(self, one: Group, other: Group, path: str) -> bool:
        self._reading -= len(self._whole[path])
        if self._reading < 0:
            return False
        return meaning(path, self._pieces.version(one)[path]) == meaning(path, self._pieces.version(other)[path])

    async def _drop_unrelated(self) -> None:
        for group in self._related():
            rest = self._kept - group
            if not self._is_sound(rest):
                continue
            dropped = {(piece.path, piece.place) for piece in group}
            if await self._behaves_the_same(rest, but_for=dropped) and await self._keep_if_it_passes(rest):
                self.left_out += sorted(place for _, place in dropped if place)

    def _related(self) -> list[Group]:
        """The changes of definitions that make a like edit, share a word or a class, or of which one uses another."""
        version = self._pieces.version(self._kept)
        new_files = [version[path] for path in files.changed(self._start, version) if not self._start.get(path)]
        needed = _words("\n".join(line for lines in new_files for line in lines))
        names = {piece.place.rpartition(".")[2] for piece in self._kept} - {""}
        links = {}
        for group in grouped(self._kept, lambda piece: (piece.path, piece.place or piece.hunk)):
            path, place = next((piece.path, piece.place) for piece in group)
            spans = [each for each in languages.functions(path, version[path]) if each.name == place]
            body = "\n".join(line for each in spans for line in version[path][each.start : each.end])
            edits = {_edit(piece) for piece in group if piece.old.strip()}
            words = {word for piece in group for word in _words(f"{piece.old} {piece.new}") if len(word) > 1}
            links[group] = edits | (words - _COMMON) | (_words(body) & names) | ({*place.split(".")} - {""})
        return _joined({group: keys for group, keys in links.items() if not keys & needed})

    async def _restore_guards(self) -> None:
        """A rewrite often loses the lines for a case that no test has, such as an empty list."""
        deleted = [piece for piece in self._kept if not piece.new and "\n" in piece.old]
        for group in grouped(deleted, _hunk):
            rest = self._kept - group
            if not self._is_sound(rest):
                continue
            start = await self._behaviour(frozenset())
            now, then = await self._behaviour(self._kept), await self._behaviour(rest)
            crashes = now.crashes(start, "\n".join(piece.new for piece in self._kept))
            mended = set(crashes) - set(then.differences(start))
            if mended and mended == set(now.differences(then)):
                await self._keep_if_it_passes(rest)

    async def _drop_replayed(self) -> None:
        ran = (await self._behaviour(frozenset(self._pieces.all))).ran
        free = [piece for piece in self._pieces.all if piece in self._kept and self._was_run(piece, ran)]
        free = [piece for piece in free if not _moves_a_bound(piece)]
        for group in self._guesses(free):
            rest = self._kept - group
            if rest == self._kept or not self._is_sound(rest) or not self._hides_nothing(rest):
                continue
            if await self._behaves_the_same(rest) and await self._has_no_more_dead_lines(rest):
                await self._keep_if_it_passes(rest)

    def _was_run(self, piece: Piece, ran: Collection[tuple[str, int]]) -> bool:
        lines = self._whole[piece.path]
        spans = [each for each in languages.functions(piece.path, lines) if each.name == piece.place]
        if not any((piece.path, line + 1) in ran for each in spans for line in range(each.start, each.end)):
            return False
        return all((piece.path, line) in ran for line in lines_to_run(lines).intersection(piece.lines))

    def _guesses(self, free: list[Piece]) -> Iterator[Group]:
        """What to try without, boldest first. Most fixes are one small piece."""
        for group in grouped(free, lambda piece: (piece.path, piece.place)):
            yield group
            smallest = sorted(group, key=lambda piece: (len(piece.old + piece.new), piece.at))
            yield from (group - {piece} for piece in smallest[:6] if piece in self._kept)
        known = _words("\n".join(line for path in {piece.path for piece in free} for line in self._start[path]))
        yield from _joined({frozenset([piece]): _words(piece.new) - known for piece in free})  # a renaming, say
        yield from grouped(free, _hunk)
        edits = [piece for piece in free if piece.new or "\n" not in piece.old]  # a line alone would come back unused
        yield from grouped(edits, _row)
        yield from grouped(edits, _itself)

    def _is_sound(self, kept: Group) -> bool:
        now, then = self._pieces.version(self._kept), self._pieces.version(kept)
        if not files.changed(self._start, then):
            return False
        paths = files.changed(now, then)
        scripts = [path for path in paths if languages.language(path) == "python"]
        is_valid = all(languages.parses(path, then[path]) or then[path] == self._start[path] for path in paths)
        return is_valid and all(python.is_worth_running(now[path], then[path]) for path in scripts)

    def _hides_nothing(self, kept: Group) -> bool:
        now, then = self._pieces.version(self._kept), self._pieces.version(kept)
        return all(keeps_the_unseen(now[path], then[path]) for path in files.changed(now, then))

    async def _behaves_the_same(self, kept: Group, but_for: Collection[tuple[str, str]] = ()) -> bool:
        """As the change does now, so far as is known. `but_for` are functions that are back as they were."""
        now, then = await self._behaviour(self._kept), await self._behaviour(kept)
        if now.calls and not then.calls:
            return False
        pairs = [(each, then.calls[call]) for call, each in now.calls.items() if call in then.calls]
        differing = {(a.path, a.function) for a, b in pairs if (a.seen, a.state) != (b.seen, b.state)}
        return differing.issubset(but_for) and not then.broken(now)

    async def _has_no_more_dead_lines(self, kept: Group) -> bool:
        """Old lines could come back where nothing reaches them."""
        dead = []
        for each in (self._kept, kept):
            version, ran = self._pieces.version(each), (await self._behaviour(each)).ran
            paths = {piece.path for piece in self._kept - kept}
            dead.append(sum((path, line) not in ran for path in paths for line in lines_to_run(version[path])))
        return dead[1] <= dead[0]

    async def _behaviour(self, kept: Group) -> Behaviour:
        if kept not in self._replays:
            spent = [each.seconds for each in self._replays.values() if each.seconds]
            if len(spent) >= REPLAYS or sum(spent) > REPLAY_SECONDS:
                raise Stopped
            self._replays[kept] = await self._replayer.behaviour(self._pieces.version(kept))
        return self._replays[kept]

    async def _keep_if_it_passes(self, kept: Group) -> bool:
        version = self._pieces.version(kept)
        if kept != self._kept and files.changed(self._start, version) and await self._passes(version):
            self._kept = kept
        return self._kept == kept


def _edit(piece: Piece) -> str:
    """The same for an edit and its mirror: `>` to `>=` and `<` to `<=`, or `+` to `-` and back."""
    return "edit " + "".join(sorted(set(piece.old.strip()) ^ set(piece.new.strip())))


def _moves_a_bound(piece: Piece) -> bool:
    """It shows only at one value, which the replays may well miss."""
    old, new = piece.old.strip(), piece.new.strip()
    return {old, new} in ({"<", "<="}, {">", ">="}) or (old.isdigit() and new.isdigit())


def _file(piece: Piece) -> Hashable:
    return piece.path


def _hunk(piece: Piece) -> Hashable:
    return piece.path, piece.hunk


def _row(piece: Piece) -> Hashable:
    return piece.path, piece.row


def _itself(piece: Piece) -> Hashable:
    return piece


def _joined(links: dict[Group, set[str]]) -> list[Group]:
    """Groups that share a key become one."""
    joined: dict[Group, set[str]] = {}
    for group, keys in links.items():
        for other in [other for other in joined if joined[other] & keys]:
            group, keys = group | other, keys | joined.pop(other)
        joined[group] = keys
    return sorted(joined, key=len, reverse=True)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text))
