#pragma once

#include <cunmf/canonical.hpp>
#include <cunmf/communicator.hpp>
#include <cunmf/dataset.hpp>
#include <cunmf/error.hpp>
#include <cunmf/fit.hpp>
#include <cunmf/journal.hpp>
#include <cunmf/matrix.hpp>
#include <cunmf/model.hpp>
#include <cunmf/options.hpp>
#include <cunmf/plan.hpp>
#include <cunmf/programs.hpp>
#include <cunmf/result.hpp>
#include <cunmf/survey.hpp>
#include <cunmf/system.hpp>
#include <cunmf/topics.hpp>
