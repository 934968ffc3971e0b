"""cuRAND. The expected numbers come from NVIDIA's generators for the host, which need no GPU."""

import ctypes
import math
import os
import re

import numpy as np

from support import INCLUDE, Device, Library, Test, cuda, stream

rand = Library("libcurand.so.10", "curand")
nvidia = Library("libcurand.so.10", "curand", os.environ["HEDDLE_TEST_LIB13"])
LAWS = {
    "Uniform": (np.float32,),
    "UniformDouble": (np.float64,),
    "Normal": (np.float32, 1, 2),
    "NormalDouble": (np.float64, 1, 2),
    "LogNormal": (np.float32, 0.5, 0.25),
    "LogNormalDouble": (np.float64, 0.5, 0.25),
}


def generator(kind):
    queue = stream()
    made = rand.make("CreateGenerator", f"CURAND_RNG_{kind}")
    rand.SetStream(made, queue)
    return made


def captured(work):
    graph = np.zeros(1, np.int64)
    cuda.StreamBeginCapture(stream(), 0)
    work()
    cuda.StreamEndCapture(stream(), graph)
    return cuda.make("GraphInstantiateWithFlags", int(graph[0]), 0)


def mtgp(middle, left, right, recursion, tempering, seed, count):
    """Saito and Matsumoto's generator, one word at a time. Each matrix has four rows."""

    def times(rows, bits):
        return np.bitwise_xor.reduce([row * (bits >> i & 1) for i, row in enumerate(rows)]).item()

    hidden = (recursion[2] ^ recursion[3] << 16) % 2**32
    folded = (hidden + (hidden >> 16)) % 2**32
    x = [
        (seed ^ seed >> 32) % 2**32 + 1,
        hidden,
        *[(folded + (folded >> 8)) % 256 * 0x01010101] * 349,
    ]
    for i in range(1, 351):
        x[i] ^= (1812433253 * (x[i - 1] ^ x[i - 1] >> 30) + i) % 2**32
    for k in range(count):
        joined = x[k] & 0xFFF80000 ^ x[k + 1]
        y = (joined ^ joined << left ^ x[k + middle] >> right) % 2**32
        x.append(y ^ times(recursion, y))
        t = x[k + middle - 1] ^ x[k + middle - 1] >> 16
        yield x[-1] ^ times(tempering, t ^ t >> 8)


class Graphs(Test):
    def test_each_launch_draws_new_numbers(self):
        for kind in ("PHILOX4_32_10", "MTGP32", "MT19937"):
            self.check_launches(generator(f"PSEUDO_{kind}"))

    def check_launches(self, source):
        numbers = Device(np.zeros(6, np.float32))
        rand.GenerateSeeds(source)
        graph, seen = captured(lambda: rand.GenerateUniform(source, numbers, 6)), set()
        for _ in range(3):
            cuda.GraphLaunch(graph, stream())
            seen.update(numbers.get())
        self.assertEqual(len(seen), 18)

    def test_a_graph_that_never_runs_leaves_the_generator_seeded(self):
        source, numbers = generator("PSEUDO_XORWOW"), Device(np.zeros(6, np.float32))
        captured(lambda: rand.GenerateUniform(source, numbers, 6))
        rand.GenerateUniform(source, numbers, 6)
        expected = np.zeros(12, np.float32)
        host = nvidia.make("CreateGeneratorHost", "CURAND_RNG_PSEUDO_XORWOW")
        nvidia.GenerateUniform(host, expected, 12)
        self.close(numbers, expected[6:], roundings=0)


class Numbers(Test):
    def compare(self, kind, steps):
        """Each step is a setting and its value, or a law and a count."""
        ours = generator(kind)
        on_host = [
            (each, each.make("CreateGeneratorHost", f"CURAND_RNG_{kind}"))
            for each in (rand, nvidia)
        ]
        laws = {"": (np.uint32,), "LongLong": (np.uint64,), **LAWS}
        for name, value in steps:
            if name.startswith("Set"):
                for library, each in (*on_host, (rand, ours)):
                    library[name](each, value)
                continue
            dtype, *more = laws[name]
            results = [np.zeros(value, dtype) for _ in on_host]
            for (library, each), result in zip(on_host, results, strict=True):
                library[f"Generate{name}"](each, result, value, *more)
            rand[f"Generate{name}"](ours, out := Device(np.zeros(value, dtype)), value, *more)
            np.testing.assert_equal(out.get(), results[0])
            limit = {np.float32: 2e-5, np.float64: 1e-12}[dtype] if more else 0
            np.testing.assert_allclose(*results, rtol=limit, atol=limit, err_msg=f"{kind} {name}")

    def test_pseudorandom(self):
        for kind, turn in (("XORWOW", 4096), ("MRG32K3A", 4096), ("PHILOX4_32_10", 4 * 65536)):
            steps = [("SetPseudoRandomGeneratorSeed", 0x123456789ABCDEF), ("", 5), ("", turn + 2)]
            steps += [(law, turn // 2 + 6) for law in LAWS]
            steps += [("SetGeneratorOffset", 5 * 10**11 + 3), ("", 9), ("NormalDouble", 10)]
            if kind != "PHILOX4_32_10":
                steps += [("SetPseudoRandomGeneratorSeed", 7), ("Uniform", 9)] * 2
            # NVIDIA's takes seconds to start MRG32k3a in the default ordering.
            legacy = [("SetGeneratorOrdering", "CURAND_ORDERING_PSEUDO_LEGACY")]
            self.compare(f"PSEUDO_{kind}", legacy * (kind == "MRG32K3A") + steps)

    def test_default_ordering_of_mrg(self):
        self.compare("PSEUDO_MRG32K3A", [("", 90_000)])

    def test_mt19937(self):
        """NVIDIA's takes seconds to start, so ours on the host is left out."""
        ours = generator("PSEUDO_MT19937")
        theirs = nvidia.make("CreateGeneratorHost", "CURAND_RNG_PSEUDO_MT19937")
        for library, each in ((rand, ours), (nvidia, theirs)):
            library.SetPseudoRandomGeneratorSeed(each, 0x123456789ABCDEF)
        steps = [("", 5), ("", 1000), *((law, 999) for law in LAWS), ("", 624 * 8192 + 70_000)]
        for name, count in steps:
            dtype, *more = LAWS.get(name, (np.uint32,))
            nvidia[f"Generate{name}"](theirs, expected := np.zeros(count, dtype), count, *more)
            rand[f"Generate{name}"](ours, out := Device(np.zeros(count, dtype)), count, *more)
            limit = {np.float32: 2e-5, np.float64: 1e-12}[dtype] if more else 0
            np.testing.assert_allclose(out.get(), expected, rtol=limit, atol=limit, err_msg=name)
        rand.SetPseudoRandomGeneratorSeed(ours, 5489)
        rand.Generate(ours, out := Device(np.zeros(1, np.uint32)), 1)
        self.assertEqual(out.get(), 3499211612)  # the first of std::mt19937

    def test_mtgp32(self):
        """With the parameters in NVIDIA's header, the model gives NVIDIA's first numbers."""
        text = (INCLUDE / "curand_mtgp32dc_p_11213.h").read_text().partition(" 11213,")[2]
        listed = [int(each, 0) for each in re.findall(r"\w+", text[:2000])[:35]]
        matrices = ([listed[start + 2**i] for i in range(4)] for start in (3, 19))
        seed, theirs = 2**40 + 7, nvidia.make("CreateGeneratorHost", "CURAND_RNG_PSEUDO_MTGP32")
        nvidia.SetPseudoRandomGeneratorSeed(theirs, seed)
        nvidia.Generate(theirs, first := np.zeros(256, np.uint32), 256)
        expected = np.array(list(mtgp(*listed[:3], *matrices, seed, 2000)))
        self.assertEqual(list(expected[:256]), list(first))

        on_host = rand.make("CreateGeneratorHost", "CURAND_RNG_PSEUDO_MTGP32")
        for source, place in ((generator("PSEUDO_MTGP32"), Device), (on_host, np.array)) * 2:
            rand.SetPseudoRandomGeneratorSeed(source, seed)
            rand.Generate(source, bits := place(np.zeros(999, np.uint32)), 999)
            rand.GenerateUniformDouble(source, reals := place(np.zeros(1001)), 1001)
            self.close(bits, expected[:999])
            self.close(reals, (expected[999:] + 0.5) / 2**32, roundings=0)

    def test_quasirandom(self):
        for kind, bits in (("SOBOL32", ""), ("SOBOL64", "LongLong")):
            steps = [("SetQuasiRandomGeneratorDimensions", 7), (bits, 70_000)]
            steps += [(law, 700) for law in LAWS]
            self.compare(f"QUASI_{kind}", [*steps, ("SetGeneratorOffset", 10**9), (bits, 70)])

    def test_scrambled_sobol(self):
        """The points stay a net, and are those that the device API makes from the tables."""
        for bits, name in ((32, ""), (64, "LongLong")):
            source, dtype = generator(f"QUASI_SCRAMBLED_SOBOL{bits}"), np.dtype(f"u{bits // 8}")
            rand.SetQuasiRandomGeneratorDimensions(source, 5)
            rand["Generate" + name](source, out := Device(np.zeros((5, 256), dtype), "C"), 5 * 256)
            top = (out.get() >> dtype.type(bits - 8)).astype(int)
            np.testing.assert_equal(np.sort(top), [range(256)] * 5)
            for split in range(9):
                boxes = zip(top[0] >> split, top[1] >> (8 - split), strict=True)
                self.assertEqual(len(set(boxes)), 256)
            plain, scrambled, shifts = (
                np.frombuffer(ctypes.string_at(rand.make(*call), 5 * bits * dtype.itemsize), dtype)
                for call in (
                    (f"GetDirectionVectors{bits}", f"CURAND_DIRECTION_VECTORS_{bits}_JOEKUO6"),
                    (
                        f"GetDirectionVectors{bits}",
                        f"CURAND_SCRAMBLED_DIRECTION_VECTORS_{bits}_JOEKUO6",
                    ),
                    (f"GetScrambleConstants{bits}",),
                )
            )
            self.assertGreater(np.mean(plain != scrambled), 0.9)
            self.assertEqual(len(set(shifts[:5])), 5)
            steps = scrambled.reshape(5, bits)[
                :, [(i & -i).bit_length() - 1 for i in range(1, 256)]
            ]
            expected = np.bitwise_xor.accumulate(np.column_stack([shifts[:5], steps]), axis=1)
            np.testing.assert_equal(out.get(), expected)

    def test_direction_vectors(self):
        for bits in (32, 64):
            ours, theirs = (
                ctypes.string_at(
                    each.make(
                        f"GetDirectionVectors{bits}", f"CURAND_DIRECTION_VECTORS_{bits}_JOEKUO6"
                    ),
                    3667 * bits * bits // 8,
                )
                for each in (rand, nvidia)
            )
            self.assertTrue(ours == theirs)

    def test_poisson(self):
        for mean in (0.3, 40, 400_000):
            out = Device(np.zeros(40_000, np.uint32))
            rand.GeneratePoisson(generator("PSEUDO_DEFAULT"), out, 40_000, mean)
            counts = np.arange(2 * int(mean) + 30)[max(0, int(mean) - 5000) :][:10_000]
            masses = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in counts]
            seen = np.searchsorted(np.sort(out.get()), counts, "right") / 40_000
            # Kolmogorov's bound, for one chance in a thousand.
            self.assertLess(abs(seen - np.cumsum(masses)).max(), 1.95 / 200)

    def test_errors(self):
        out = Device(np.zeros(4))
        with self.fails("CURAND_STATUS_LENGTH_NOT_MULTIPLE"):
            rand.GenerateNormal(generator("PSEUDO_XORWOW"), out, 3, 0, 1)
        with self.fails("CURAND_STATUS_TYPE_ERROR", "pseudorandom"):
            rand.SetPseudoRandomGeneratorSeed(generator("QUASI_DEFAULT"), 1)
        with self.fails("CURAND_STATUS_TYPE_ERROR", "no generator"):
            rand.make("CreateGenerator", 205)
        with self.fails("CURAND_STATUS_TYPE_ERROR", "no offset"):
            rand.SetGeneratorOffset(generator("PSEUDO_MTGP32"), 1)
        with self.fails("CURAND_STATUS_OUT_OF_RANGE", "at most 3667"):
            rand.SetQuasiRandomGeneratorDimensions(generator("QUASI_DEFAULT"), 3668)
