"""What a user could write instead: `resnet.py IMAGES PROJECT` prints a guess for each test image.

timm's ResNet-18, fine-tuned for five epochs at 224 px on the project's split, in bfloat16 where the
processor has it. The best epoch on validation images is kept.
"""

import copy
import json
import sys
from pathlib import Path

import pandas as pd
import timm
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from whosthat.hardware import has_bfloat16
from whosthat.system import keep_freed_memory

EPOCHS, SIZE, BATCH, RATE = 5, 224, 32, 4e-3


class Images(torch.utils.data.Dataset):
    def __init__(self, folder: Path, rows: pd.DataFrame, mirrors: bool) -> None:
        self.files, self.targets = [folder / name for name in rows["id"]], rows["target"].tolist()
        steps = [v2.Resize((SIZE, SIZE)), v2.RandomHorizontalFlip(0.5 * mirrors), v2.ToImage()]
        steps += [v2.ToDtype(torch.float32, scale=True)]
        steps += [v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)]
        self.transform = v2.Compose(steps)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.open(self.files[row]).convert("RGB")), self.targets[row]


def logits(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(torch.device("cpu"))):
        return model(images.to(memory_format=torch.channels_last)).float()


@torch.no_grad()
def guesses(model: nn.Module, images: Images) -> torch.Tensor:
    return torch.cat([logits(model.eval(), x).argmax(dim=1) for x, _ in DataLoader(images, BATCH)])


def main(folder: Path, project: Path) -> None:
    keep_freed_memory()  # as our stages do; it saves a third of the time
    torch.manual_seed(0)
    table = pd.read_parquet(project / "data/colour/split/images.parquet")
    table["target"], labels = pd.factorize(table["label"], sort=True)
    sets = {name: Images(folder, rows, name == "train") for name, rows in table.groupby("split")}
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(labels))
    model = model.to(memory_format=torch.channels_last)
    batches = DataLoader(sets["train"], BATCH, shuffle=True)
    optimiser = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, EPOCHS * len(batches))
    best, kept = -1, model
    for _ in range(EPOCHS):
        for images, targets in batches:
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits(model.train(), images), targets).backward()
            optimiser.step()
            schedule.step()
        wanted = torch.tensor(sets["validation"].targets)
        if (right := (guesses(model, sets["validation"]) == wanted).sum()) > best:
            best, kept = right, copy.deepcopy(model)
    found = labels[guesses(kept, sets["test"]).numpy()]
    print(json.dumps(dict(zip(table.query("split == 'test'")["id"], found, strict=True))))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
