// Files that imitate those of real programs are in tests/cli/tables.
#include <algorithm>
#include <random>

#include "io/records.hpp"
#include "io/text.hpp"
#include "read_cases.hpp"

namespace cunmf::io {
namespace {

TEST_F(Read, TablesAsPeopleSaveThem) {
  const std::string clean = "a b | x y | 1.5 2; 3 0";
  expect_read(
      "t.csv",
      {{"doc,x,y\na,1.5,2\nb,3,0\n", clean},
       {"\xEF\xBB\xBF,x,y\r\na,1.5,2\r\n\r\n,,\r\n  \r\nb,3,0", clean},
       {"doc,x,y\ra,1.5,2\rb,3,0\r", clean},
       {"\"x\",\"y\"\n\"a\",1.5,2\n\"b\",3,0\n", clean},
       {"Fruit sold\n\ndoc, x, y\na, 1.5, 2\nb, 3, 0\n", clean},
       {"Fruit sold;;\ndoc;x;y\na;1,5;2\nb;3;0\n", clean},
       {"sep=|\ndoc|x|y|\na|1.5|2|\nb|3|0|\n", clean},
       {"doc,x,y\na,1.5,2,\nb,3,0,\n", clean},
       {"doc,x,y\na,\"1,5\",2\nb,3,0\n", clean},
       {"doc\tx\ty\na\t15e-1\t2\nb\t3\t0\n", clean},
       {"x y\na  1.5 2\nb  3   0\n", clean},
       {"By,me\nOn,Monday\ndoc,x,y\na,1.5,2\nb,3,0\n", clean, {.skip_lines = 2}},
       {"a,1.5,2\nb,3,0\n", "a b | | 1.5 2; 3 0"},
       {"x,y\n1,2\n3,0\n", "| x y | 1 2; 3 0"},
       {"x,y,\n1,2,\n3,0,\n", "| x y | 1 2; 3 0"},
       {"1,2,3\n4,0,6\n", "| | 1 2 3; 4 0 6"},
       {"1\n2\n", "| | 1; 2"},
       {"1,2\n2,4\n3,6\n4,8\n", "| | 1 2; 2 4; 3 6; 4 8"},
       {"7.125\t1.500\n", "| | 7.125 1.5"},
       {"\"x\",\"y\"\n\"1\",5,2\n\"2\",3,0\n", "1 2 | x y | 5 2; 3 0"},
       {",0,1\n0,5,2\n1,3,0\n", "0 1 | 0 1 | 5 2; 3 0"},
       {"taxon,x\nk;p,1\nk;q,2\n", "k;p k;q | x | 1; 2"},
       {"doc,中奖,جایزه\n=1+1,1,2\n\"a,\"\"b\",3,0\n", "=1+1 a,\"b | 中奖 جایزه | 1 2; 3 0"},
       {"doc,2019,2020\na,1,0\n", "a | 2019 2020 | 1 0", {.header = true}},
       {"id,x\n7,1\n9,2\n", "7 9 | x | 1; 2", {.row_names = true}},
       {"x;y\n1,234;2\n", "| x y | 1.234 2", {.decimal = ','}},
       {"x,y\n1,\n,\nNA,2\n,\n", "| x y | 1 nan; nan nan; nan 2", {.allow_missing = true}},
       {"x,y\n1,\n2,\n", "| x y | 1 nan; 2 nan", {.allow_missing = true}},
       {"1,2,\n3,4,\n", "| | 1 2; 3 4", {.allow_missing = true}}});
}

TEST_F(Read, BadOrAmbiguousTablesAreRefused) {
  expect_refused(
      "t.csv",
      {{"doc,x,y\na,1,2\nb,,3\n", "line 3, column 2: the cell is empty"},
       {"x,y\r\n1,2\r\n\r\n3,\r\n", "line 4, column 2: the cell is empty"},
       {"doc,x,y\n\"a\nb\",1,2\nc,3\n",
        "line 4, column 3: the row that starts with \"c\" is too short"},
       {"doc,x,y\na,1,2\nb,3\n", "line 3, column 3", {.allow_missing = true}},
       {"x,y\n1,2\n3,4,5\n", "line 3, column 3: the row that starts with \"3\" is too long"},
       {"1,2\n3,4,5\n6,7,8\n", "line 2, column 3"},
       {"doc,x,y\na,1,2\nb,3,-4\n", "line 3, column 3: -4 is negative"},
       {"x,y\n1,2\n3,#DIV/0!\n", "line 3, column 2: \"#DIV/0!\" is not a number"},
       {"x,y\n1,2\nabout 3,4\n5,6\n", "line 3, column 1: \"about 3\" is not a number"},
       {"doc,x,y\n,kg,kg\na,1,2\n", "drop = {\"line 2\"}"},
       {"x,y\n", "no rows of numbers"},
       {"1,oops,3\n4,5,6\n", "ambiguous"},
       {",1,2\n3,4,5\n", "ambiguous"},
       {"doc,2019,2020\na,1,0\nb,2,3\n", "ambiguous"},
       {"0,1,2\n5,1,7\n", "ambiguous"},
       {"n,x\n2001,5\n2002,1\n2003,4\n2004,2\n", "row_names = true"},
       {"x;y\n1,234;2\n", "line 2, column 1: it is ambiguous"},
       {"x;y\n1.300;2\n", "ambiguous"},
       {"x\ty\n1.300\t2\n", "ambiguous"},
       {"x,y\n5%,2\n7%,1\n", "names, or numbers"},
       {"x,y\n\"1,300\",2.5\n", "thousands"},
       {"x;y\n1.234,5;2\n", "thousands"},
       {"doc,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "whether \"Total\" is a total"},
       {"doc,x,y,sum\na,1,2,3\nb,3,4,7\n", "whether \"sum\" is a total"},
       {"doc,x\n\"a,1\n\"b\",2\n", "quote"},
       {"doc,caf\xE9\na,1\n", "line 1: \"caf?\" is not UTF-8"},
       {"\xFF\xFEx", "encoding = \"utf-16\""}});
}

TEST_F(Read, TextColumnsAreLabelsAndCommentsAreSkipped) {
  expect_read(
      "t.csv",
      {{"x,kind,y\n1,a,2\n3,b,0\n", "a b | x y | 1 2; 3 0"},
       {"1 2 a\n3 0 b\n", "a b | | 1 2; 3 0"},
       {"doc,x,kind\na,1,p\nb,3,q\n", "a p b q | x | 1; 3"},
       {"id,x,kind\n7,1,p\n5,3,p\n", "7 p 5 p | x | 1; 3"},
       {"chrom,start,end,x\nchr1,5,9,1\nchr2,7,8,3\n", "chr1 5 9 chr2 7 8 | x | 1; 3"},
       {"By,me\nOn,Monday\ndoc,x,y\na,1,2\n", "a | x y | 1 2"},
       {"# it is 5\" long, \"or so\nx,y\n1,2\n  # a, b\n#7,8\n3,0\n", "| x y | 1 2; 3 0"},
       {"# seed = 4\n# k = 2\n# n = 3\n1,2\n3,0\n", "| | 1 2; 3 0"},
       {"!Sample_taxid\t\"9606\"\t\"9606\"\nID_REF\tx\ty\na\t1\t2\n!end\n", "a | x y | 1 2"},
       {"#OTU ID\tx\ty\n71\t1\t2\n9\t3\t0\n", "71 9 | x y | 1 2; 3 0"},
       {"#OTU ID\tx\ty\na\t1\t2\nb\t3\t0\n", "a b | x y | 1 2; 3 0"},
       {"tag,x,y\n#nlp,1,2\n# of cars,\"3\",0\n!,4,5\n", "#nlp # of cars ! | x y | 1 2; 3 0; 4 5"},
       {"% made by\n% me\n1 2\n3 0\n", "| | 1 2; 3 0"},
       {"Date;x\n1.2.2020;1\n2.2.2020;3\n", "1.2.2020 2.2.2020 | x | 1; 3"},
       {"#nlp,1,2\n#ml,3,0\n", "#nlp #ml | | 1 2; 3 0"},
       {"#N/A,2\n3,0\n", "| | nan 2; 3 0", {.allow_missing = true}},
       {"size\tx\n5\" disk\t1\n", "5\" disk | x | 1"},
       {"a,,\nb,1,2\nc,3,0\n", "a b c | | nan nan; 1 2; 3 0", {.allow_missing = true}}});
}

TEST_F(Read, NumbersThatAreNotDataAreNeverFittedSilently) {
  const std::string axis = "0.5,5,0\n1.0,0,9\n1.5,7,2\n2.0,1,4\n";
  const std::string ids = "9071,5,0\n1200,0,9\n7734,7,2\n3001,1,4\n";
  const std::string sums = "1,0,2\n0,3,1\n4,1,0\n2,2,5\n0,1,1\n7,7,9\n";
  const std::string pairs = "1,1,5\n1,2,3\n2,1,4\n2,2,1\n3,1,2\n";
  expect_refused(
      "t.csv",
      {{axis, "row_names = true or keep = {\"column 1\"}"},
       {ids, "row_names = true"},
       {sums, "drop = {\"line 6\"} or keep = {\"line 6\"}"},
       {pairs, "long_form = true or keep = {\"column 1\"}"},
       {"doc,word,n\na,x,1\na,y,2\nb,x,3\n", "long_form = true"},
       {"doc,x,batch_id,y\na,1,7,2\nb,3,7,0\n", "drop = {\"batch_id\"}"},
       {"x,nm\n1,400\n7,403\n0,405\n2,409\n", "drop = {\"nm\"}"},
       {"a,x,1\nb,y,2\nTotal,z,3\n", "drop = {\"Total\"}", {.long_form = true}},
       {"rating,item,user\n4,31,a\n5,12,b\n3,12,a\n", "drop = {\"item\"}"},
       {"doc,x,y,Length\na,1,2,900\nb,3,0,450\n", "drop = {\"Length\"}"},
       {"doc,x,y\nTotal,4,6\na,1,2\nb,3,4\n", "drop = {\"Total\"}"},
       {"doc,x,y\na,1,2\nb,3,4\nSum,4,6\nMean,2,3\n", "drop = {\"Sum\"}"},
       {"doc,x,y,Total mass\na,1,2,5\nb,3,4,8\n", "drop = {\"Total mass\"}"},
       {"doc,x,y\na,1,5%\nb,3,7%\n", "drop = {\"y\"}"},
       {"x,y\n1,2\n3,0\nSource: me\n", "drop = {\"line 4\"}"},
       {"x,y\n1,2\n", "no row or column is called \"z\"", {.drop = {"z"}}},
       {"x,y\n1,2\n", "three columns", {.long_form = true}},
       {"a,x,1\nb,,2\nc,y,3\n", "line 2, column 2: the name is empty", {.long_form = true}}});
  expect_read(
      "t.csv",
      {{axis, "| | 0.5 5 0; 1 0 9; 1.5 7 2; 2 1 4", {.keep = {"column 1"}}},
       {ids, "| | 5 0; 0 9; 7 2; 1 4", {.drop = {"column 1"}}},
       {sums, "| | 1 0 2; 0 3 1; 4 1 0; 2 2 5; 0 1 1", {.drop = {"line 6"}}},
       {pairs, "1 2 3 | 1 2 | 5 3; 4 1; 2 0", {.long_form = true}},
       {pairs, "| | 1 1 5; 1 2 3; 2 1 4; 2 2 1; 3 1 2", {.keep = {"column 1"}}},
       {"a,x,1\nb,y,2\na,x,4\n", "a b | x y | 5 0; 0 2", {.long_form = true}},
       {",u,w,n\n0,a,x,1\n1,b,y,2\n", "a b | x y | 1 0; 0 2", {.long_form = true}},
       {"u,w,t,n\na,x,9,1\nb,y,8,2\n", "a b | x y | 1 0; 0 2", {.long_form = true, .drop = {"t"}}},
       {"year,x\n2001,5\n2002,1\n2004,4\n", "2001 2002 2004 | x | 5; 1; 4"},
       {"doc,x,y\n,kg,kg\na,1,2\nb,3,0\n", "a b | x y | 1 2; 3 0", {.drop = {"line 2"}}},
       {"doc,x\na,1\nb,3\nTotal,4\n", "a b Total | x | 1; 3; 4", {.keep = {"Total"}}},
       {"a,1\n__no_feature,3\n", "a __no_feature | | 1; 3", {.keep = {"__no_feature"}}},
       // Words that are terms here.
       {"doc,time,id,length,lipid,total\na,2,0,3,1,1\nb,0,1,1,4,0\nall,5,0,2,2,1\n",
        "a b all | time id length lipid total | 2 0 3 1 1; 0 1 1 4 0; 5 0 2 2 1"}});
}

TEST_F(Read, RowsMayCrossBlocksAndBeLongerThanThem) {
  for (const auto& [rows, cols] : {std::pair(40'000, 2), std::pair(3, 150'000)}) {
    for (const char* line_end : {"\r\n", "\r"}) {
      std::string text;
      for (int row = 0; row < rows; ++row) {
        text += "\"a\n" + std::to_string(row) + "\"\"\"";
        for (int col = 0; col < cols; ++col) text += (row + col) % 3 == 0 ? ",1" : ",0";
        text += line_end;
      }
      const auto data = read<float>(write("t.csv", text));
      ASSERT_EQ(data.view().rows, rows);
      ASSERT_EQ(data.view().cols, cols);
      EXPECT_EQ(data.row_labels.back(), "a\n" + std::to_string(rows - 1) + '"');
      EXPECT_EQ(std::ranges::count(std::get<0>(data.matrix).values, 1.0F), (rows * cols + 2) / 3);
      expect_refused("t.csv", {{text + "x,1", "line " + std::to_string(2 * rows + 1)}});
    }
  }
}

TEST_F(Read, AnEncodingIsNamedAndNeverGuessed) {
  std::string many = "doc,x\n";
  for (int row = 0; row < 9000; ++row) many += "\xD6\xD0\xBD\xB1,1\n";
  EXPECT_EQ(read<float>(write("t.csv", many), {.encoding = "gbk"}).row_labels,
            Labels(9000, "中奖"));
  expect_read(
      "t.csv",
      {{"1,2\n", "café | | 1 2", {.row_labels = write("l", "caf\xE9"), .encoding = "latin1"}}});
  expect_refused("t.csv", {{"a\x81,1\n", "byte 2 is not valid", {.encoding = "cp1252"}},
                           {"1,2\n\xD6", "byte 5 is not valid", {.encoding = "gbk"}}});
  EXPECT_TRUE(
      refuses<InvalidOption>([&] { read<float>(root / "t.csv", {.encoding = "x"}); }, "unknown"));
}

TEST(ToNumber, RoundsAsTheCLibraryDoes) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string text = std::to_string(random()).substr(0, 1 + random() % 19);
    if (trial % 4 > 0) text.insert(random() % (text.size() + 1), ".");
    ASSERT_EQ(to_number(text), std::stod(text)) << text;
  }
  for (const char* text : {"", ".", "1..2", "1.2.3", "1.2x", "1 2"}) EXPECT_FALSE(to_number(text));
}

TEST(LabelCell, StaysTextInASpreadsheet) {
  EXPECT_EQ(label_cell("=1+1"), "\"'=1+1\"");
  EXPECT_EQ(label_cell("a,\"券\""), "\"a,\"\"券\"\"\"");
}

}  // namespace
}  // namespace cunmf::io
