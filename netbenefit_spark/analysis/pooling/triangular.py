"""Lower triangular 3 x 3 matrices, many at a time. np.linalg is far slower at this size."""

from typing import NamedTuple

import numpy as np

from netbenefit_spark.arrays import Floats


class Lower(NamedTuple):
    """The six entries by row and column. Each is an array, with one value per matrix."""

    m00: Floats
    m10: Floats
    m11: Floats
    m20: Floats
    m21: Floats
    m22: Floats

    def plus_diagonal(self, x: Floats) -> "Lower":
        return self._replace(m00=self.m00 + x[0], m11=self.m11 + x[1], m22=self.m22 + x[2])

    def times_diagonal(self, x: Floats) -> "Lower":
        m00, m10, m11, m20, m21, m22 = self
        return Lower(m00 * x[0], m10 * x[0], m11 * x[1], m20 * x[0], m21 * x[1], m22 * x[2])

    def times(self, x: Floats) -> Floats:
        m00, m10, m11, m20, m21, m22 = self
        return np.array([m00 * x[0], m10 * x[0] + m11 * x[1], m20 * x[0] + m21 * x[1] + m22 * x[2]])

    def transpose_times(self, x: Floats) -> Floats:
        m00, m10, m11, m20, m21, m22 = self
        return np.array([m00 * x[0] + m10 * x[1] + m20 * x[2], m11 * x[1] + m21 * x[2], m22 * x[2]])

    def gram(self) -> "Lower":
        """The lower half of the symmetric matrix M' M."""
        m00, m10, m11, m20, m21, m22 = self
        first, second = m00**2 + m10**2 + m20**2, m11**2 + m21**2
        return Lower(first, m10 * m11 + m20 * m21, second, m20 * m22, m21 * m22, m22**2)

    def cholesky(self) -> "Lower":
        """The factor of the symmetric matrix of which this is the lower half."""
        l00 = np.sqrt(self.m00)
        l10, l20 = self.m10 / l00, self.m20 / l00
        l11 = np.sqrt(self.m11 - l10**2)
        l21 = (self.m21 - l20 * l10) / l11
        return Lower(l00, l10, l11, l20, l21, np.sqrt(self.m22 - l20**2 - l21**2))

    def inverse(self) -> "Lower":
        w00, w11, w22 = 1 / self.m00, 1 / self.m11, 1 / self.m22
        w10 = -self.m10 * w00 * w11
        w20 = -(self.m20 * w00 + self.m21 * w10) * w22
        return Lower(w00, w10, w11, w20, -self.m21 * w11 * w22, w22)

    def log_determinant(self) -> Floats:
        return np.log(self.m00 * self.m11 * self.m22)
