/* What CMSIS-DSP needs of CMSIS-Core, which its source package lacks. With it, the DSP paths are on. */
#include <arm_acle.h>

#define __STATIC_FORCEINLINE static inline __attribute__((always_inline))
#define __STATIC_INLINE static inline
#define __ALIGNED(bytes) __attribute__((aligned(bytes)))
#define __CLZ __clz
#define __ROR __ror

#ifdef __ARM_FEATURE_DSP
#define __SSAT __ssat
#define __SXTB16 __sxtb16
#define __SMLAD __smlad
#define __SMLALD __smlald
#define __QADD __qadd
#define __QADD16 __qadd16
#define __QASX __qasx
#define __QSAX __qsax
#define __QSUB __qsub
#define __QSUB16 __qsub16
#define __SHADD16 __shadd16
#define __SHASX __shasx
#define __SHSAX __shsax
#define __SHSUB16 __shsub16
#define __SMLADX __smladx
#define __SMLSDX __smlsdx
#define __SMUAD __smuad
#define __SMUADX __smuadx
#define __SMUSD __smusd
#define __SMUSDX __smusdx
#define __PKHBT(low, high, shift) (((uint32_t)(low) & 0xFFFFu) | ((uint32_t)(high) << (shift) & 0xFFFF0000u))
#else
static inline int32_t __SSAT(int32_t value, uint32_t bits)
{
    const int32_t high = (1 << (bits - 1)) - 1;
    return value > high ? high : value < -high - 1 ? -high - 1 : value;
}
#endif
