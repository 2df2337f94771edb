"""Pretrained language models, tuned or as they are, that caption steps or propose the next one."""
