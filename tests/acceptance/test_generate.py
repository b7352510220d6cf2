"""`rondo generate` on tiny random models, against NumPy."""

import json
import math
import os
import shutil
import signal
import subprocess
import unittest
from unittest import mock

import numpy as np
from decoders import EOS, Gpt2, Llama, text_of
from support import BUILD, RONDO, TWO_PROCESSES, CommandTest

PROMPT = "Once upon a time"
TEXT = "The quick brown fox jumps over the lazy dog, and then it rests."
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
PAIRS = np.arange(8)
BASE = 1e4 ** -(PAIRS / 8)


def architectures():
    yield "llama", Llama()
    biased = {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}
    yield "llama with biases", Llama(biased)
    yield "mistral", Llama({"model_type": "mistral", "sliding_window": 5}, windows=[5, 5])
    sliding = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
    yield "qwen2", Llama({"model_type": "qwen2", **sliding}, windows=[math.inf, 4])
    yield "qwen3", Llama({"model_type": "qwen3", "num_key_value_heads": 1, "sliding_window": 2})
    smollm3 = {"model_type": "smollm3", "no_rope_layers": [1, 0], "tie_word_embeddings": True}
    yield "smollm3", Llama(smollm3, frequencies=2e6 ** -(PAIRS / 8), unturned=[1])
    yield "gpt2", Gpt2()
    yield "gpt2 with a prefix", Gpt2({"scale_attn_by_inverse_layer_idx": True}, "transformer.")


def ropes():
    """The settings, the frequencies that they stand for, and the amplitude."""
    yield {"rope_theta": 500}, 500 ** -(PAIRS / 8), 1
    yield {"rope_parameters": {"rope_type": "default", "rope_theta": 500}}, 500 ** -(PAIRS / 8), 1
    yield {"rope_scaling": {"type": "linear", "factor": 4}}, BASE / 4, 1
    trained = {"factor": 8, "original_max_position_embeddings": 128}
    # The pairs turn 20, 6.4, 2.04, 0.64 and fewer times in 128 positions.
    kept = np.array([1, 1, (12.8 / (2 * math.pi) - 1) / 3, 0, 0, 0, 0, 0])
    llama3 = {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4, **trained}
    yield {"rope_scaling": llama3}, BASE * (kept + (1 - kept) / 8), 1
    kept = np.array([1, 2 / 3, 1 / 3, 0, 0, 0, 0, 0])
    yarn = {"rope_type": "yarn", **trained}
    yield {"rope_parameters": yarn}, BASE * (kept + (1 - kept) / 8), 1 + math.log(8) / 10


class GenerateTest(CommandTest):
    def save(self, model, *form):
        return model.save(self.folder / f"model{len(list(self.folder.iterdir()))}", *form)

    def generate(self, folder, *words, count=12, prompts=(PROMPT,), launcher=()):
        words += tuple(word for prompt in prompts for word in ("--prompt", prompt))
        words += ("--max-tokens", count, "--json")
        return json.loads(self.rondo("generate", folder, *words, launcher=launcher).stdout)

    def perplexity(self, folder, *words, text=TEXT):
        file = self.write("text.txt", text)
        done = self.rondo("generate", folder, "--perplexity", file, "--json", *words)
        return json.loads(done.stdout)["perplexity"]

    def assert_near(self, found, wanted, tolerance=1e-4):
        self.assertAlmostEqual(math.log(found), math.log(wanted), delta=tolerance)

    def refusal(self, folder, *words):
        done = self.rondo("generate", folder, *(words or ("--prompt", PROMPT)), status=2)
        self.assertEqual(done.stdout, "")
        return done.stderr


class Models(GenerateTest):
    def test_each_architecture_gives_the_reference_s_tokens_on_any_number_of_ranks(self):
        for name, model in architectures():
            folder, wanted = self.save(model), model.greedy(PROMPT, 12)
            for ranks in (1, 2, 5):
                with self.subTest(name, ranks=ranks):
                    self.assertEqual(self.generate(folder, "--ranks", ranks)["ids"], wanted)
            with self.subTest(name):
                self.assert_near(self.perplexity(folder, "--ranks", 3), model.perplexity(TEXT))

    def test_rope_scalings_in_both_spellings(self):
        for config, frequencies, amplitude in ropes():
            with self.subTest(config):
                model = Llama(config, frequencies, amplitude)
                self.assert_near(self.perplexity(self.save(model)), model.perplexity(TEXT))

    def test_narrow_weights_and_shards(self):
        for model, dtype in ((Llama(), "BF16"), (Gpt2(), "F16")):
            folder = self.save(model, dtype, 3)
            self.assert_near(self.perplexity(folder, "--ranks", 2), model.perplexity(TEXT))

    def test_weights_that_are_large_enough_to_be_mapped_and_quantised_in_bands(self):
        model = Llama({"vocab_size": 40_000, "tie_word_embeddings": True})
        folder = self.save(model, "BF16")
        self.assert_near(self.perplexity(folder, "--ranks", 3), model.perplexity(TEXT))
        self.assert_near(
            self.perplexity(folder, "--quantize", "int8"), model.perplexity(TEXT), 0.03
        )

    def test_a_prompt_of_several_chunks(self):
        model, prompt = Llama(), (TEXT * 10)[:530]
        folder = self.save(model)
        found = self.generate(folder, count=2, prompts=[prompt])["ids"]
        self.assertEqual(found, model.greedy(prompt, 2))
        self.assert_near(self.perplexity(folder, text=prompt), model.perplexity(prompt))

    def test_lower_precision_stays_near_and_does_not_depend_on_the_ranks(self):
        forms = [
            ("--quantize", "int8", 0.03),
            ("--quantize", "int4", 0.4),
            ("--dtype", "bf16", 0.05),
        ]
        for model in (Llama({"attention_bias": True}), Gpt2()):
            folder, exact = self.save(model), model.perplexity(TEXT)
            for *words, tolerance in forms:
                with self.subTest(model.config["model_type"], words=words):
                    found = self.perplexity(folder, *words)
                    self.assert_near(found, exact, tolerance)
                    self.assertGreater(abs(found / exact - 1), 1e-5)
                    self.assert_near(self.perplexity(folder, *words, "--ranks", 4), found, 0.02)

    def test_rows_that_are_no_whole_blocks_keep_their_width(self):
        model = Llama({"hidden_size": 40, "intermediate_size": 50, "num_key_value_heads": 6})
        found = self.perplexity(self.save(model), "--quantize", "int4", "--ranks", 2)
        self.assert_near(found, model.perplexity(TEXT), 0.01)

    def test_a_folder_of_the_cache_with_its_links(self):
        model, cached = Llama(), self.folder / "models--some--model"
        snapshot = cached / "snapshots" / "0123abc"
        snapshot.mkdir(parents=True)
        for place, file in enumerate(sorted(model.save(cached / "blobs", "F32", 2).iterdir())):
            (snapshot / file.name).symlink_to(f"../../blobs/{place}")
            file.rename(file.with_name(str(place)))
        (cached / "refs").mkdir()
        (cached / "refs" / "main").write_text("0123abc")
        for folder in (cached, snapshot):
            self.assertEqual(self.generate(folder)["ids"], model.greedy(PROMPT, 12))
        (snapshot / "part-1.safetensors").resolve().unlink()
        self.assertIn(
            "part-1.safetensors is a link to a file that is missing", self.refusal(cached)
        )

    def test_a_stored_head_is_used_although_the_config_ties_it(self):
        model = Llama({})
        folder = self.save(model)
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps({**config, "tie_word_embeddings": True}))
        self.assertEqual(self.generate(folder)["ids"], model.greedy(PROMPT, 12))

    def test_the_commands_own_processes_give_the_same_tokens_and_print_once(self):
        model = Llama({"tie_word_embeddings": True})
        found = self.generate(self.save(model), "--processes", 2)
        self.assertEqual(found["ids"], model.greedy(PROMPT, 12))

    @unittest.skipUnless(TWO_PROCESSES, "needs MPI")
    def test_processes_give_the_same_tokens_and_print_once(self):
        model = Llama({"tie_word_embeddings": True})
        folder = self.save(model)
        found = self.generate(folder, "--ranks", 3, prompts=[PROMPT, "a"], launcher=TWO_PROCESSES)
        self.assertEqual(
            [each["ids"] for each in found], [model.greedy(p, 12) for p in (PROMPT, "a")]
        )
        words = ("generate", folder, "--prompt", PROMPT, "--max-tokens", 12, "--seed", 7)
        self.assertEqual(
            self.rondo(*words, launcher=TWO_PROCESSES).stdout, self.rondo(*words).stdout
        )

    def test_simulated_gpus(self):
        # The library looks for the module beside itself.
        libraries = self.folder / "lib"
        libraries.mkdir()
        for library in (BUILD / "lib").glob("librondo.so*"):
            shutil.copy(library, libraries, follow_symlinks=False)
        shutil.copy(BUILD / "tests/cuda/simulated/librondo_cuda.so", libraries)
        self.enterContext(mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(libraries)))
        for model in (Llama({"model_type": "qwen3"}), Gpt2()):
            folder, on_gpus = self.save(model, "BF16"), ("--place-on", "gpu", "--ranks", 4)
            found = self.generate(folder, *on_gpus, count=5, prompts=["ab", "c"])
            self.assertEqual(
                [each["ids"] for each in found], [model.greedy(p, 5) for p in ("ab", "c")]
            )
            packed = ("--quantize", "int4", "--dtype", "bf16")
            self.assert_near(
                self.perplexity(folder, *packed, *on_gpus, text=PROMPT),
                self.perplexity(folder, *packed, text=PROMPT),
                0.05,
            )


class Decoding(GenerateTest):
    def setUp(self):
        super().setUp()
        self.model = Llama()
        self.saved = self.save(self.model)
        self.ids = self.model.greedy(PROMPT, 12)

    def configure(self, **settings):
        (self.saved / "generation_config.json").write_text(json.dumps(settings))

    def test_the_json_and_the_streamed_text(self):
        found = self.generate(self.saved, "--greedy")
        figures = ["load_s", "prefill_tokens_per_s", "decode_tokens_per_s"]
        self.assertEqual(list(found), ["prompt_ids", "ids", "text", *figures])
        self.assertEqual(found["prompt_ids"], list(PROMPT.encode()))
        self.assertEqual(found["text"], text_of(self.ids))
        self.assertTrue(all(found[name] > 0 for name in figures))
        command = [RONDO, "generate", self.saved, "--prompt", PROMPT, "--max-tokens", "12"]
        self.assertEqual(
            subprocess.check_output(command, timeout=60).decode(), found["text"] + "\n"
        )

    def test_a_prompt_is_taken_as_it_is(self):
        prompts = ["{}", "[a,b]", "[[a]]", "%%", "--greedy", " 'a' ", "\u00e9\n"]
        found = self.generate(self.saved, count=1, prompts=prompts)
        self.assertEqual([bytes(each["prompt_ids"]).decode() for each in found], prompts)

    def test_a_batch_gives_each_prompt_what_it_gets_alone(self):
        prompts = [TEXT, PROMPT, "a", "bc"]
        for words in (
            ("--stop-id", self.ids[3]),
            ("--seed", 5, "--ranks", 2, "--quantize", "int8"),
        ):
            alone = [self.generate(self.saved, *words, prompts=[each]) for each in prompts]
            together = self.generate(self.saved, *words, prompts=prompts)
            self.assertEqual([each["ids"] for each in together], [each["ids"] for each in alone])

    def test_a_sequence_ends_when_it_fills_the_context(self):
        model, prompts = Gpt2(), ["a" * 70, "b" * 80, "c"]
        found = self.generate(self.save(model), count=14, prompts=prompts)
        wanted = [model.greedy(*each) for each in zip(prompts, (11, 1, 14), strict=True)]
        self.assertEqual([each["ids"] for each in found], wanted)

    def test_the_model_s_stop_token_ends_the_ids_and_is_not_in_the_text(self):
        self.configure(eos_token_id=[EOS, self.ids[4]])
        end = self.ids.index(self.ids[4])
        found = self.generate(self.saved)
        self.assertEqual(found["ids"], self.ids[: end + 1])
        self.assertEqual(found["text"], text_of(self.ids[:end]))
        self.assertEqual(self.generate(self.saved, "--ignore-eos")["ids"], self.ids)

    def test_the_model_s_sampling_applies_unless_it_is_replaced(self):
        self.configure(do_sample=True, temperature=2, top_k=9, repetition_penalty=3)
        drawn = self.generate(self.saved, count=30)["ids"]
        greedy = self.generate(self.saved, "--greedy", count=30)["ids"]
        self.assertEqual(greedy, self.model.greedy(PROMPT, 30, penalty=3))
        self.assertNotEqual(drawn, greedy)
        self.configure()
        words = ("--temperature", 2, "--top-k", 9, "--repetition-penalty", 3)
        self.assertEqual(self.generate(self.saved, *words, count=30)["ids"], drawn)
        self.assertNotEqual(self.generate(self.saved, *words, "--seed", 1, count=30)["ids"], drawn)

    def test_a_chat_goes_through_the_model_s_template(self):
        self.assertIn("template", self.refusal(self.saved, "--chat", "--prompt", "hi"))
        template = "{% for m in messages %}{{ m.role }}:{{ m.content }}<eos>{% endfor %}>"
        (self.saved / "chat_template.jinja").write_text(template)
        found = self.generate(self.saved, "--chat", "--system", "be", prompts=["hi"])
        self.assertEqual(found["prompt_ids"], [*b"system:be", EOS, *b"user:hi", EOS, *b">"])

    def test_ctrl_c_and_a_closed_pipe_end_it(self):
        folder = self.save(Llama({"max_position_embeddings": 100_000}))
        command = [RONDO, "generate", folder, "--prompt", PROMPT, "--max-tokens", "90000"]
        for end, cause in (("interrupt", b"cancelled"), ("close", b"standard output")):
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
                job.stdout.read(1)
                job.send_signal(signal.SIGINT) if end == "interrupt" else job.stdout.close()
                self.assertEqual(job.wait(60), 1)
                self.assertIn(cause, job.stderr.read())


class BadInput(GenerateTest):
    def test_all_that_is_missing_is_named_at_once(self):
        model = Llama()
        gone = ["model.layers.0.mlp.up_proj.weight", "model.layers.1.self_attn.k_proj.weight"]
        for name in gone:
            del model.tensors[name]
        model.tensors["model.embed_tokens.weight"] = np.zeros((5, 64))
        folder = self.save(model, "F32", 4)
        for name in ("tokenizer.json", "part-1.safetensors", "part-2.safetensors"):
            (folder / name).unlink()
        (folder / "part-3.safetensors").write_text(LFS_POINTER)
        message = self.refusal(folder)
        for cause in (
            "tokenizer.json is missing",
            "part-1.safetensors is missing",
            "part-2.safetensors is missing",
            "part-3.safetensors is a Git LFS pointer",
            "lack 2 tensors: " + ", ".join(gone),
            "model.embed_tokens.weight is f32[5,64], but config.json calls for [263,64]",
        ):
            self.assertIn(cause, message)

    def test_tensors_that_the_model_would_not_use_are_refused_by_name(self):
        for model, layers, extra, harmless in (
            (
                Llama(),
                "num_hidden_layers",
                ["lm_head.bias", "model.layers.0.self_attn.q_norm.weight"],
                ["model.layers.0.self_attn.rotary_emb.inv_freq", "v_head.summary.weight"],
            ),
            (
                Gpt2(),
                "n_layer",
                ["h.7.attn.c_attn.bias"],
                ["h.0.attn.bias", "h.0.attn.masked_bias", "h.0.crossattention.q_attn.bias"],
            ),
        ):
            wanted = model.greedy(PROMPT, 12)
            model.tensors.update(dict.fromkeys(harmless, np.ones(4)))
            folder = self.save(model)
            self.assertEqual(self.generate(folder)["ids"], wanted)
            (folder / "config.json").write_text(json.dumps({**model.config, layers: 1}))
            self.assertRegex(self.refusal(folder), r"no use for \d+ tensors: (model.layers|h)\.1\.")
            model.tensors.update(dict.fromkeys(extra, np.ones(4)))
            self.assertIn(f": {', '.join(extra)}\n", self.refusal(self.save(model, "F32", 2)))

    def test_a_setting_that_is_not_supported_is_refused_by_name(self):
        model = Llama()
        folder = self.save(model)
        for change, cause in (
            ({"model_type": "mamba"}, '"mamba"'),
            ({"architectures": ["LlamaForTokenClassification"]}, "LlamaForTokenClassification"),
            ({"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic"'),
            ({"rope_parameters": {"rope_type": "longrope"}}, '"longrope"'),
            ({"rope_scaling": {"rope_type": "llama3"}}, '"rope_scaling.factor" is missing'),
            ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
            ({"hidden_act": "mish"}, '"mish"'),
            ({"quantization_config": {"bits": 4}}, "quantization_config"),
            ({"num_key_value_heads": 4}, "does not divide"),
            ({"hidden_size": "64"}, '"hidden_size" must be a whole number'),
        ):
            (folder / "config.json").write_text(json.dumps({**model.config, **change}))
            self.assertIn(cause, self.refusal(folder))

    def test_a_shard_outside_the_folder_is_refused(self):
        model = Llama()
        other, folder = self.save(model), self.save(model, "F32", 2)
        for shard in (other / "model.safetensors", f"../{other.name}/model.safetensors"):
            index = {"weight_map": dict.fromkeys(model.tensors, str(shard))}
            (folder / "model.safetensors.index.json").write_text(json.dumps(index))
            self.assertIn("no file in the model's folder", self.refusal(folder))

    def test_bad_prompts_and_options(self):
        folder = self.save(Gpt2())
        for words, cause in (
            (("--prompt", "a" * 81), "81 tokens, which is past the model's context of 80"),
            (("--prompt", ""), "no tokens"),
            (("--greedy",), "needs --prompt"),
            (("--prompt", "a", "--top-p", "1.5"), "--top-p takes a number from 0 to 1"),
            (("--prompt", "a", "--temperature", "nan"), "--temperature takes"),
            (("--prompt", "a", "--quantize", "int3"), "int8 or int4"),
            (("--prompt", "a", "--greedy", "--top-k", "3"), "excludes"),
        ):
            self.assertIn(cause, self.refusal(folder, *words))
        self.assertIn("is not a folder", self.refusal(folder / "config.json"))

    def test_weights_that_give_nan_fail_the_run(self):
        model = Llama()
        model.tensors["model.norm.weight"][3] = math.nan
        done = self.rondo("generate", self.save(model), "--prompt", PROMPT, status=1)
        self.assertIn("not finite", done.stderr)
