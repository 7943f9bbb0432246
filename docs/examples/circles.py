"""No line separates concentric circles, but a line in a kernel's feature space does."""

import matplotlib.pyplot as plt
import numpy as np

import oddsmith as om


def circles(n, rng):
    outer, angle = rng.random(n) < 0.5, rng.uniform(0, 2 * np.pi, n)
    radius = np.where(outer, 1, 0.5) + rng.normal(0, 0.1, n)
    return radius[:, None] * np.c_[np.cos(angle), np.sin(angle)], outer


def main():
    rng = np.random.default_rng(0)
    (X, outer), (new, new_outer) = circles(200, rng), circles(2000, rng)
    models = {
        "Linear": om.glm(X, outer),
        "Quadratic kernel": om.kernel_regression(X, outer, lam=1e-3, kernel="polynomial", degree=2),
        "Gaussian kernel": om.cv_kernel_regression(X, outer, folds=5).model(),
    }
    a, b = np.meshgrid(*[np.linspace(-1.4, 1.4, 120)] * 2)
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
    for (name, model), ax in zip(models.items(), axes, strict=True):
        title = f"{name}: {np.mean(model.predict(new, 'class') == new_outer):.1%} correct"
        print(title)
        chance = model.predict(np.c_[a.ravel(), b.ravel()]).reshape(a.shape)
        shading = ax.contourf(a, b, chance, np.linspace(0, 1, 11), cmap="coolwarm", alpha=0.6)
        ax.scatter(*X.T, c=outer, cmap="coolwarm", s=12, edgecolors="white", linewidths=0.3)
        ax.set(title=title, aspect="equal")
    figure.colorbar(shading, ax=axes, label="Probability of the outer circle")
    plt.show()


if __name__ == "__main__":
    main()
