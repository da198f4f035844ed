// Included before a source that has a `setup`, to tell the kernel's parameters from the call's
// arguments among that function's own. reflect/setups.py names the faults.
#pragma once

#include <type_traits>

#include "aotc/launch.h"

namespace __aotc {

enum Fault { SOUND, NO_SETUP, WRONG_PARAMETERS, TAKES_A_REFERENCE };

template <class... T>
struct List {};

template <Fault F>
struct Faulty {
  static constexpr Fault __aotc_fault = F;
};

// A kernel that is never built. Its debug information describes a call's arguments.
template <class... Arguments>
__global__ void __aotc_arguments(Arguments... arguments) {}

// Moves the kernel's parameters from `Left` to `Done`, while the setup's next is a reference to it.
template <class Done, class Left, class OfSetup>
struct Split : Faulty<WRONG_PARAMETERS> {};

template <class... Done, class Next, class... Left, class... Rest>
struct Split<List<Done...>, List<Next, Left...>, List<Next&, Rest...>>
    : Split<List<Done..., Next>, List<Left...>, List<Rest...>> {};

template <class... Done, class... Rest>
struct Split<List<Done...>, List<>, List<Rest...>>
    : Faulty<std::is_same<List<Rest...>, List<typename std::decay<Rest>::type...>>::value
                 ? SOUND
                 : TAKES_A_REFERENCE> {
  using Parameters = List<Done...>;
  using Arguments = List<Rest...>;
  using __aotc_call = void (*)(Rest...);
};

template <class... OfSetup, class... OfKernel>
Split<List<>, List<OfKernel...>, List<OfSetup...>> __aotc_split(
    const char* (*setup)(aotc::Launch&, OfSetup...), void (*kernel)(OfKernel...));

Faulty<NO_SETUP> __aotc_split(...);

}  // namespace __aotc
