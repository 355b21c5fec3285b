#pragma once

#include <xferplan/async.hpp>
#include <xferplan/calibrate.hpp>
#include <xferplan/context.hpp>
#include <xferplan/copy.hpp>
#include <xferplan/copy_shapes.hpp>
#include <xferplan/error.hpp>
#include <xferplan/files.hpp>
#include <xferplan/limits.hpp>
#include <xferplan/pin.hpp>
#include <xferplan/pipeline.hpp>
#include <xferplan/plan.hpp>
#include <xferplan/planner.hpp>
#include <xferplan/profile.hpp>
#include <xferplan/request.hpp>
#include <xferplan/shape.hpp>
#include <xferplan/stream.hpp>
