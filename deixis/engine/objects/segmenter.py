"""A mask for each 2D box, from SAM 2.1."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import Sam2Config, Sam2Model

from deixis.engine import runtime

MASK_SIZE = 256
_SIZE = 512
"""Half the size that the model was trained at: a sixth of the time, and still finer than a depth camera."""
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Segmenter:
    """Outlines what is in boxes."""

    def __init__(self, folder: Path) -> None:
        config = Sam2Config.from_json_file(folder / "config.json")
        config.prompt_encoder_config.image_size = _SIZE
        config.vision_config.backbone_feature_sizes = [[_SIZE // stride] * 2 for stride in (4, 8, 16)]
        self._model = runtime.load(Sam2Model, folder, tower="vision_encoder", config=config)

    @torch.inference_mode()
    def segment(self, picture: Image.Image, boxes: np.ndarray) -> np.ndarray:
        """(n, MASK_SIZE, MASK_SIZE) masks, stretched over the picture, for (n, 4) boxes given as fractions of it."""
        if not len(boxes):
            return np.zeros((0, MASK_SIZE, MASK_SIZE), bool)
        embeddings = self._model.get_image_embeddings(runtime.pixels([picture], (_SIZE, _SIZE), _MEAN, _DEVIATION))
        prompts = torch.from_numpy(boxes * _SIZE).to(runtime.device())
        logits = [  # A few at a time, so that the decoder's maps stay in the processor's cache.
            self._model(image_embeddings=embeddings, input_boxes=few[None], multimask_output=False).pred_masks[0]
            for few in prompts.split(4)
        ]
        smooth = torch.nn.functional.interpolate(torch.cat(logits), size=MASK_SIZE, mode="bilinear")
        return (smooth[:, 0] > 0).cpu().numpy()
