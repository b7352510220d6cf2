// Running the text of a program, and picking results out.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/same_bits.hpp"
#include "rondo/program.hpp"
#include "support/catch.hpp"

namespace rondo::test {

using Params = decltype(LoadOptions::params);
using Numbers = std::vector<double>;

/// The file is called `test.yaml`.
Program parse(std::string_view text, const Params& params = {});
Status load_status(std::string_view text, const Params& params = {});

ProgramResult run(const Program& program, ProgramRunOptions options = {}, std::size_t threads = 2);
ProgramResult run(std::string_view text, const Params& params = {});
/// The error of a program that must start.
Status run_status(std::string_view text);

const std::vector<Component>& output(const ProgramResult& result, std::string_view name);
/// The elements of each component in turn.
Numbers numbers(const ProgramResult& result, std::string_view name);
double metric(const ProgramResult& result, std::string_view name);

}  // namespace rondo::test
