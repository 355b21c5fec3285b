#pragma once

#define XFERPLAN_API __attribute__((visibility("default")))
