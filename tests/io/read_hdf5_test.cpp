// Files that anndata and h5py write are read in tests/python.
#include "read_cases.hpp"

#ifdef CUNMF_HAVE_HDF5
#include "hdf5_writer.hpp"
#endif

namespace cunmf::io {
namespace {

#ifdef CUNMF_HAVE_HDF5

class ReadHdf5 : public Read {
 protected:
  std::filesystem::path seed(const std::string& name, const std::string& more = "") {
    hdf5::write_described(root / name,
                          content(CUNMF_FUZZ_SEEDS "/hdf5_file/" + name + ".txt") + more);
    return root / name;
  }
};

TEST_F(ReadHdf5, AnnDataInEveryFormAndSlice) {
  const auto expect = [](const auto& path, const char* layer, const std::string& names,
                         const std::string& x) {
    EXPECT_EQ(shown(read<double>(path, {.layer = layer})), names + x + " 0 5; 0 7 0");
    const auto slice = [&](Share share) {
      return shown(read<double>(path, {.share = share, .layer = layer}));
    };
    EXPECT_EQ(slice({0, 2}), names + x + " 0 5");
    EXPECT_EQ(slice({1, 2}), names + "0 7 0");
    EXPECT_EQ(slice({1, 3, true}), names + "0; 7");
  };
  expect(seed("csr"), "", "a b | x y z | ", "1.5");
  expect(seed("layers"), "", "a b | x x y | ", "1.5");
  expect(seed("layers"), "raw", "a b | x y z | ", "1.5");
  expect(seed("layers"), "counts", "a b | x x y | ", "1");
}

TEST_F(ReadHdf5, CellRangerHasCellsAsRows) {
  const std::string cells = "AC-1 GT-1 | A (E1) A (E2) B | 1 0 5; 0 7 0";
  EXPECT_EQ(shown(read<double>(seed("cell_ranger_2"))), cells);
  const auto version_3 = read<double>(seed("cell_ranger_3"));
  EXPECT_EQ(shown(version_3), cells);
  EXPECT_EQ(version_3.notes, Labels{"features of every type were kept: 2 Gene, 1 Peaks"});

  const auto mixed = seed("cell_ranger_2", "mm10/barcodes fixed 1 - AC-1");
  EXPECT_TRUE(refuses([&] { read<double>(mixed); }, "layer chooses among \"hg19\", \"mm10\""));
  EXPECT_EQ(shown(read<double>(mixed, {.layer = "hg19"})), cells);
}

TEST_F(ReadHdf5, FloatRefusesWhatOnlyDoubleHolds) {
  const auto path = seed("csr", "layers/tiny f8 2x3 - 1e-50");
  EXPECT_TRUE(refuses<NeedsDouble>([&] { read<float>(path, {.layer = "tiny"}); }, "row 1"));
}

#else

TEST_F(Read, ABuildWithoutHdf5SaysSo) {
  expect_refused("a.h5ad", {{"\x89HDF\r\n\x1A\n", "-DCUNMF_HDF5=ON"}});
}

#endif

}  // namespace
}  // namespace cunmf::io
