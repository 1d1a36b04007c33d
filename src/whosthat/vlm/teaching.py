"""Teaching a generative model some species' names, at differing amounts of exposure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from whosthat.cache import Arrays, content_key
from whosthat.config.training import Augmentation
from whosthat.config.vlm import Sampling, Study, Teaching, VlmParams
from whosthat.errors import WhosthatError
from whosthat.fingerprint import fingerprint
from whosthat.imaging.preprocess import MIDDLE
from whosthat.storage import digest_of, write_bundle
from whosthat.system import return_freed_memory, track
from whosthat.training.batches import augment
from whosthat.training.optim import cosine
from whosthat.training.resume import Progress, ResumeFile
from whosthat.vlm.adapters import adapter_weights, attach_adapter
from whosthat.vlm.features import BatchCache
from whosthat.vlm.gallery import Gallery, exposures_of
from whosthat.vlm.generate import run_prefill, sample
from whosthat.vlm.generative import Generative
from whosthat.vlm.model import NAMING, NAMING_START
from whosthat.workspace import Workspace

LESSONS = {
    NAMING: NAMING_START + " {}.",
    "Who's that Pokémon?": "It's {}!",
    "Name this creature.": "{}.",
    "Which species is this?": "This is {}.",
}
OTHER_QUESTIONS = ["What colour is it?", "Describe its shape.", "Which animal does it resemble?"]
REHEARSED, OWN_ANSWER = 48, Sampling(samples=1, temperature=0, tokens=12)
MOVES = Augmentation(scale=0.2, aspect=0.15, shift=0.06, rotation=0.25, shear=0.1, mirror=True)
STEPS_PER_EPOCH, WARMUP, IGNORED = 100, 0.05, -100


@dataclass(frozen=True)
class Pictures:
    labels: np.ndarray
    tokens: Tensor  # (pictures, image tokens, width), as they enter the decoder


def _encoded(
    cache: BatchCache[Generative], gallery: Gallery, items: list[tuple[str, str, int]]
) -> Pictures:
    """An item is a species, a style, and the number of its copy."""
    vlm = cache.vlm

    def pixels(name: str, style: str, copy: int) -> np.ndarray:
        plain = gallery.pixels(style, [name], vlm.settings.size)
        if not copy:
            return plain
        rng = np.random.default_rng([copy, *f"{name}/{style}".encode()])
        moved = augment(plain, np.zeros(1, bool), MOVES, {}, rng).transpose(0, 2, 3, 1)
        return ((moved + 1) * MIDDLE).round().astype(np.uint8)

    def tokens(pictures: np.ndarray, _: object) -> Arrays:
        inputs = vlm.decoder_inputs(pictures, "")
        return {"tokens": inputs.states[:, inputs.picture].float().cpu().numpy()}

    found = cache.in_batches(
        "Encoding pictures", items, lambda part: np.concatenate([pixels(*i) for i in part]), tokens
    )
    return Pictures(np.array([name for name, *_ in items]), torch.from_numpy(found["tokens"]))


def _own_answers(
    cache: BatchCache[Generative], gallery: Gallery, pictures: Sequence[tuple[str, str, int]]
) -> Arrays:
    """What it says to the other questions before it is taught."""
    vlm = cache.vlm

    def ask(pixels: np.ndarray, part: Sequence[object]) -> Arrays:
        starts = {q: run_prefill(vlm, vlm.picture_prompt(pixels, q)) for q in OTHER_QUESTIONS}
        return {q: sample(s, list(map(str, part)), OWN_ANSWER)[:, 0] for q, s in starts.items()}

    def shown(part: Sequence[tuple[str, str, int]]) -> np.ndarray:
        return np.concatenate([gallery.pixels(s, [name], vlm.settings.size) for name, s, _ in part])

    return cache.in_batches("Asking other questions", pictures, shown, ask)


class Teacher:
    def __init__(self, workspace: Workspace, study: Study, settings: Teaching) -> None:
        self.vlm, self.settings = Generative(study.model), settings
        gallery, cache = (
            Gallery(workspace, study.gallery),
            BatchCache(workspace, self.vlm, __name__),
        )
        exposures = exposures_of(gallery.names, settings)

        def items(styles: list[str], copies: int) -> list[tuple[str, str, int]]:
            found = [
                (n, style) for style in styles for n in gallery.having(style) if n in exposures
            ]
            return [(*pair, copy) for copy in range(copies) for pair in found]

        self._taught = _encoded(cache, gallery, taught := items(settings.styles, settings.copies))
        checked = items([settings.validate_on], 1) if settings.validate_on else []
        self._checked = _encoded(cache, gallery, checked) if checked else None
        labels = pd.Series(self._taught.labels)
        shares = (labels.map(exposures) / labels.map(labels.value_counts())).to_numpy()
        self._shares, plain = shares / shares.sum(), len(taught) // settings.copies
        self._rehearsed = np.random.default_rng(0).permutation(plain)[:REHEARSED]
        self._answers = _own_answers(cache, gallery, [taught[row] for row in self._rehearsed])
        blank = np.zeros((1, study.model.size, study.model.size, 3), np.uint8)
        self._prompts = {q: self.vlm.decoder_inputs(blank, q) for q in [*LESSONS, *OTHER_QUESTIONS]}
        key = content_key(
            digest_of(self.vlm.identity),
            settings,
            self._taught.tokens.numpy(),
            fingerprint(__name__),
        )
        self.resume_path = workspace.training_state(f"{key}.resume")

    def _scored(
        self, question: str, pictures: Tensor, answers: list[list[int]]
    ) -> tuple[Tensor, Tensor]:
        """The answers' loss, and for each whether all of its tokens were the likeliest."""
        vlm, rows = self.vlm, [torch.tensor(answer) for answer in answers]
        targets = nn.utils.rnn.pad_sequence(rows, True, IGNORED).to(vlm.device)
        begun = vlm.network.get_input_embeddings()(targets[:, :-1].clamp(min=0))
        states = vlm.decoded(self._prompts[question].showing(pictures).followed_by(begun))
        logits = vlm.network.lm_head(states[:, -targets.shape[1] :]).float()
        is_right = ((logits.argmax(dim=-1) == targets) | (targets == IGNORED)).all(dim=1)
        return functional.cross_entropy(logits.mT, targets, ignore_index=IGNORED), is_right

    def _lesson(self, question: str, pictures: Pictures, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        texts = (LESSONS[question].format(name) for name in pictures.labels[rows])
        answers = [[*self.vlm.reply(text), self.vlm.tokenizer.eos_token_id] for text in texts]
        return self._scored(question, pictures.tokens[rows], answers)

    def _loss(self, step: int) -> Tensor:
        rng, batch = np.random.default_rng([self.settings.seed, step]), self.settings.batch
        if rng.random() >= self.settings.rehearsal:
            rows = rng.choice(len(self._shares), batch, p=self._shares)
            return self._lesson(str(rng.choice([NAMING, *LESSONS])), self._taught, rows)[0]
        question, picks = str(rng.choice(OTHER_QUESTIONS)), rng.choice(len(self._rehearsed), batch)
        answers = [self.vlm.reply(str(text) or ".") for text in self._answers[question][picks]]
        return self._scored(question, self._taught.tokens[self._rehearsed[picks]], answers)[0]

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        if not (pictures := self._checked):
            return {}
        parts = np.array_split(np.arange(len(pictures.labels)), len(pictures.labels) // 16 + 1)
        hits = torch.cat([self._lesson(NAMING, pictures, rows)[1] for rows in parts])
        return {"val/top1": hits.float().mean().item()}

    def teach(self) -> list[dict[str, float]]:
        settings = self.settings
        attach_adapter(self.vlm, settings)
        trained = nn.ParameterList(p for p in self.vlm.decoder.parameters() if p.requires_grad)
        optimiser = torch.optim.AdamW(trained, settings.lr, weight_decay=0, fused=True)
        resume = ResumeFile(
            self.resume_path, trained, [optimiser], torch.amp.GradScaler(enabled=False)
        )
        history = (resume.restore() or Progress()).history
        for start in range(len(history) * STEPS_PER_EPOCH, settings.steps, STEPS_PER_EPOCH):
            steps, losses = range(start, min(settings.steps, start + STEPS_PER_EPOCH)), []
            for step in track(steps, len(steps), "Teaching"):
                optimiser.param_groups[0]["lr"] = settings.lr * cosine(step, settings.steps, WARMUP)
                optimiser.zero_grad()
                (loss := self._loss(step)).backward()
                nn.utils.clip_grad_norm_(trained, 1)
                optimiser.step()
                losses.append(loss.item())
                return_freed_memory()  # else 100 steps take 20 GB
            if not np.isfinite(losses).all():
                raise WhosthatError("the adapter diverged. Try a lower `lr`.")
            history.append(
                {"step": steps.stop, "train/loss": float(np.mean(losses))} | self._validate()
            )
            print(", ".join(f"{key} {value:.4g}" for key, value in history[-1].items()), flush=True)
            resume.save(Progress(history=history))
        return history


def teach_adapter(workspace: Workspace, study: Study, settings: Teaching, folder: Path) -> None:
    """The resume file stays, as a kill before DVC has stored the adapter would cost it all."""
    if settings.steps:
        teacher = Teacher(workspace, study, settings)
        vlm, history = teacher.vlm, teacher.teach()
    else:
        attach_adapter(vlm := Generative(study.model), settings)
        history = []
    facts = {"params": settings.model_dump(mode="json"), "model": study.model.name}
    write_bundle(folder, adapter_weights(vlm), history=history, **facts)


def teach(workspace: Workspace, params: VlmParams, name: str) -> None:
    assert params.taught
    folder = workspace.data(f"vlm/adapters/{name}")
    teach_adapter(workspace, params.taught, params.taught.adapters[name], folder)
